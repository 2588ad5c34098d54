"""The HTTP server of a node, on a thread and an event loop of its own."""

import threading

import uvicorn

from cronce import loop
from cronce.node.node import RunningNode
from cronce.web.access import Access
from cronce.web.address import listen, url_of
from cronce.web.app import build_app
from cronce.web.prefix import parse_prefix

_STOP_SECONDS = 2


class WebServer:
    def __init__(self, address: str, access: Access, prefix: str, uri: str) -> None:
        """It takes the port at once, so that a node which cannot have it never joins."""
        self._access, self._prefix, self._uri = access, parse_prefix(prefix), uri
        self._listener = listen(address, guarded=access.needs_token)
        self.url = url_of(self._listener) + self._prefix
        self._serving: tuple[uvicorn.Server, threading.Thread] | None = None

    def start(self, node: RunningNode) -> None:
        config = uvicorn.Config(
            build_app(node, self._access, self._prefix, self._uri),
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(
            target=lambda: loop.run(server.serve([self._listener])), name="cronce-web", daemon=True
        )
        self._serving = server, thread
        thread.start()
        node.watch("http", lambda: None if thread.is_alive() else "the server has stopped")
        node.log.say("serving", f"the dashboard is at {self.url}", url=self.url)

    def stop(self) -> None:
        if self._serving is None:
            return self._listener.close()
        server, thread = self._serving
        server.should_exit = True
        thread.join(_STOP_SECONDS + 1)
