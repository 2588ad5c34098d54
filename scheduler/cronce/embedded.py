"""`cronce.Node`: a node inside an application."""

import asyncio
import atexit
import os
import socket
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from cronce.config.files import require_config
from cronce.loop import run as run_loop
from cronce.node.diversion import diverted_log
from cronce.node.log import logger
from cronce.node.node import RunningNode
from cronce.node.origin import Loaded
from cronce.operations.connection import find_uri


class Node:
    """Runs on a thread of its own. Jobs still run in worker processes, as under `cronce start`.

    Start one in each of the application's processes, after any fork. It handles no signals.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        *,
        mongo_uri: str | None = None,
        name: str | None = None,
        tags: Iterable[str] = (),
        shutdown_timeout: float | None = None,
    ) -> None:
        self._config, self._uri = config, mongo_uri
        self._name, self._shutdown_timeout = name, shutdown_timeout
        self._tags = [tags] if isinstance(tags, str) else list(tags)
        self._running: tuple[int, threading.Thread, asyncio.AbstractEventLoop, RunningNode] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Raises for a bad configuration. It does not wait for MongoDB, which the node keeps trying."""
        if _in_worker() or (self._running and self._running[0] == os.getpid()):
            return
        path = require_config(self._config)
        loaded, uri = Loaded.read(path), find_uri(self._uri, path, for_node=True)
        name = self._name or f"{socket.gethostname()}-{os.getpid()}"
        started: Future[tuple[asyncio.AbstractEventLoop, RunningNode]] = Future()

        async def run() -> None:
            try:
                node = RunningNode(name, self._tags, loaded, uri, self._shutdown_timeout)
                started.set_result((asyncio.get_running_loop(), node))
                await node.run()
            except Exception as error:
                if started.done():
                    logger.error("the node has stopped: %s", error)
                else:
                    started.set_exception(error)

        def serve() -> None:
            with diverted_log(name):
                run_loop(run())

        thread = threading.Thread(target=serve, name="cronce-node", daemon=True)
        thread.start()
        self._running = os.getpid(), thread, *started.result()
        atexit.register(self.stop)

    def stop(self) -> None:
        """Blocks until its runs have ended. After `shutdown_timeout` seconds, it stops them."""
        running, self._running = self._running, None
        if running is None or running[0] != os.getpid():
            return
        _, thread, loop, node = running
        atexit.unregister(self.stop)
        with suppress(RuntimeError):  # It has already stopped by itself.
            loop.call_soon_threadsafe(node.stop)
        thread.join()


def _in_worker() -> bool:
    """A job may import the module that starts the node. Each new node would start workers that do too."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    return spec is not None and spec.name == "cronce.runners.worker"
