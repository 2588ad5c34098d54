"""A worker process that `async def` calls share."""

import asyncio
import inspect
import io
import json
import os
import socket
import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TextIO

from cronce.runners import calls
from cronce.runners.facts import Facts

_CHUNK = 1 << 16
_current_run: ContextVar[str | None] = ContextVar("run", default=None)


def serve(sock: socket.socket, options: dict[str, Any]) -> None:
    worker = _Worker(sock, options)
    # Before any import, so that logging handlers pick up these streams.
    sys.stdout = sys.stderr = _RunOutput(worker, sys.stderr)
    for target in options["preload"]:
        with suppress(BaseException):
            calls.set_up(options["setup"])
            calls.find(target)
    asyncio.run(worker.serve())


class _Worker:
    def __init__(self, sock: socket.socket, options: dict[str, Any]) -> None:
        self._socket, self._setup, self._tickets = sock, options["setup"], options["tickets"]
        os.set_inheritable(self._tickets, False)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._endings: list[Any] = []
        self._sending = threading.RLock()

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        closed, incoming = loop.create_future(), bytearray()

        def read() -> None:
            nonlocal incoming
            data = self._socket.recv(1 << 18)
            if not data:
                loop.remove_reader(self._socket)
                closed.set_result(None)
            incoming += data
            if b"\n" not in data:
                return
            *lines, incoming = incoming.split(b"\n")
            for line in lines:
                for kind, *arguments in json.loads(line):
                    if kind == "call":
                        self._tasks[arguments[2]["run_id"]] = loop.create_task(self._call(*arguments))
                    elif task := self._tasks.get(arguments[0]):
                        loop.call_soon(task.cancel)  # After its first step, which takes its ticket.

        loop.add_reader(self._socket, read)
        self.send([["ready"]])
        await closed

    def send(self, messages: list[Any]) -> None:
        """Blocks while the supervisor is behind, which keeps a flood of output out of memory."""
        with self._sending:
            self._socket.sendall(json.dumps(messages).encode() + b"\n")

    async def _call(self, target: str, arguments: dict[str, Any], facts: Facts, capture: bool) -> None:
        run_id = facts["run_id"]
        try:
            os.read(self._tickets, 1)
        except BlockingIOError:
            return  # The supervisor took it back, and gave it to another worker.
        _current_run.set(run_id)
        failure = code = result = None
        try:
            calls.set_up(self._setup)
            value = calls.find(target).invoke(arguments, facts)
            if inspect.isawaitable(value):
                value = await value
            result = calls.listing(value) if capture else None
        except BaseException as error:
            failure, code = calls.ending(error)
        del self._tasks[run_id]
        if not self._endings:
            asyncio.get_running_loop().call_soon(self._report)
        self._endings.append(["ended", run_id, failure, code, result])

    def _report(self) -> None:
        endings, self._endings = self._endings, []
        self.send([["memory", calls.peak_memory()], *endings])


class _RunOutput(io.TextIOBase):
    """Standard output and error, told apart by the run that writes."""

    encoding = "utf-8"

    def __init__(self, worker: _Worker, process_wide: TextIO) -> None:
        self._worker, self._process_wide = worker, process_wide
        self.buffer = process_wide.buffer

    def write(self, text: str) -> int:
        if (run_id := _current_run.get()) is None:
            return self._process_wide.write(text)
        for start in range(0, len(text), _CHUNK):
            self._worker.send([["output", run_id, text[start : start + _CHUNK]]])
        return len(text)

    def fileno(self) -> int:
        return self._process_wide.fileno()

    def writable(self) -> bool:
        return True
