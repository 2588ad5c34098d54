"""Loopback TCP proxies that misbehave on request.

A fault's `at` narrows it to some requests: those sent at a point that points.py names, at any of several,
or those for whose command a function holds.
"""

import asyncio
import json
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import bson

from cronce.local.ports import LOOPBACK
from tests.support.points import Point
from tests.support.wire import Wire

Where = Point | tuple[Point, ...] | Callable[[dict], bool]

# Small, as on a real link, or a sender would not feel that the link is narrow.
_BUFFER = 1 << 18
_OP_MSG = 2013
# MongoDB abandons some operations when their connection closes, and a late request must still apply.
_LINGER_SECONDS = 5


@dataclass(eq=False)
class Fault:
    kind: str
    at: Where
    times: int | None = None
    seconds: float | None = None
    hits: int = 0
    """How many requests it has struck."""
    landed: int = 0
    """How many of those the server has answered."""
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def strikes(self, command: dict) -> bool:
        if self.times is not None and self.hits >= self.times:
            return False
        if callable(self.at):
            return self.at(command)
        named = command.get("comment", {}).get("points", ())
        return any(point.name in named for point in (self.at if isinstance(self.at, tuple) else [self.at]))


@dataclass(eq=False)
class _Connection:
    client: asyncio.StreamWriter
    damaged: bool = False
    """Bytes were lost, so nothing more can pass."""
    fault: Fault | None = None
    """The one that struck the request in flight."""


class Proxy:
    """Stands before one or more ports. `ports` maps each to the port that leads to it."""

    def __init__(self, *targets: int, aliases: dict[int, int] | None = None) -> None:
        """`aliases` has the port by which a target is known, if that is another."""
        self._aliases = aliases or {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._outage: str | None = None
        self._faults: list[Fault] = []
        self._connections: set[_Connection] = set()
        self._up, self._down = Wire(), Wire()
        self._listeners = [self._await(self._listen(target)) for target in targets]
        self.ports = {
            target: listener.sockets[0].getsockname()[1]
            for target, listener in zip(targets, self._listeners, strict=True)
        }
        self.port = self.ports[targets[0]]

    @property
    def env(self) -> dict[str, str]:
        """Sends a `Cluster` process through this proxy, even to members that the driver discovers."""
        aliased = {alias: self.ports[target] for target, alias in self._aliases.items()}
        return {"TEST_PORT_MAP": json.dumps(self.ports | aliased)}

    def cut(self) -> None:
        """Reset every connection, and each new one."""
        self._do(lambda: self._set_outage("cut", self._connections))

    def black_hole(self) -> None:
        """Keep connections open and accept new ones, but let nothing through."""
        self._do(lambda: self._set_outage("black hole", ()))

    def narrow(self, bits_per_second: float, delay: float = 0.0) -> None:
        """All connections share this bandwidth, in each direction, and a message takes `delay` one way."""
        self._do(lambda: [wire.narrow(bits_per_second, delay) for wire in (self._up, self._down)])

    def delay_requests(self, at: Where, seconds: float | None = None, times: int | None = None) -> Fault:
        """Deliver requests late, even if the sender has given up. `heal` delivers them at once."""
        return self._add(Fault("delay", at, times, seconds))

    def count_requests(self, at: Where) -> Fault:
        return self.delay_requests(at, 0)

    def drop_replies(self, at: Where, times: int | None = None, *, reset=False) -> Fault:
        """Deliver requests and lose their replies. The sender hears silence, or a reset."""
        return self._add(Fault("reset" if reset else "drop", at, times))

    def heal(self) -> None:
        def heal() -> None:
            for fault in self._faults:
                fault.released.set()
            self._faults.clear()
            self._up.widen()
            self._down.widen()
            self._set_outage(None, [each for each in self._connections if each.damaged])

        self._do(heal)

    def close(self) -> None:
        if not self._loop.is_closed():
            self._await(self._shut_down())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def _do(self, change: Callable[[], object]) -> None:
        async def on_the_loop() -> None:
            change()

        self._await(on_the_loop())

    def _add(self, fault: Fault) -> Fault:
        self._do(lambda: self._faults.append(fault))
        return fault

    def _set_outage(self, outage: str | None, to_reset: Iterable[_Connection]) -> None:
        self._outage = outage
        for connection in to_reset:
            connection.client.transport.abort()

    async def _listen(self, target: int) -> asyncio.Server:
        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connection = _Connection(writer)
            self._connections.add(connection)
            with suppress(OSError, asyncio.CancelledError):
                if self._outage != "cut":
                    await self._relay(connection, reader, target)
            self._connections.discard(connection)
            writer.close()

        listener = await asyncio.start_server(serve, LOOPBACK, 0, family=socket.AF_INET)
        listener.sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
        return listener

    async def _relay(self, connection: _Connection, requests: asyncio.StreamReader, target: int) -> None:
        replies, server = await asyncio.open_connection(LOOPBACK, target)
        backward = asyncio.create_task(self._pass_replies(connection, replies))
        try:
            with suppress(OSError, EOFError):
                await self._pass_requests(connection, requests, server)
            if connection.fault:
                await asyncio.wait([backward], timeout=_LINGER_SECONDS)
        finally:
            backward.cancel()
            server.close()

    async def _pass_requests(
        self, connection: _Connection, requests: asyncio.StreamReader, server: asyncio.StreamWriter
    ) -> None:
        while request := b"".join([piece async for piece in self._up.carry(requests)]):
            connection.damaged |= self._outage is not None
            if connection.damaged:
                continue
            command = _command_in(request) if self._faults else {}
            if command and (fault := next((each for each in self._faults if each.strikes(command)), None)):
                fault.hits += 1
                if fault.kind == "delay":
                    with suppress(TimeoutError):
                        await asyncio.wait_for(fault.released.wait(), fault.seconds)
                connection.fault = fault
            server.write(request)
            await server.drain()

    async def _pass_replies(self, connection: _Connection, replies: asyncio.StreamReader) -> None:
        with suppress(OSError, EOFError):
            async for reply in self._pieces_of(replies):
                fault, connection.fault = connection.fault, None
                if fault:
                    fault.landed += 1
                    if fault.kind == "reset":
                        break
                    connection.damaged |= fault.kind == "drop"
                connection.damaged |= self._outage is not None
                if not connection.damaged:
                    connection.client.write(reply)
                    await connection.client.drain()
        connection.client.close()

    async def _pieces_of(self, replies: asyncio.StreamReader) -> AsyncIterator[bytes]:
        while True:
            async for piece in self._down.carry(replies):
                yield piece

    async def _shut_down(self) -> None:
        for listener in self._listeners:
            listener.close()
        self._set_outage("cut", self._connections)
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _command_in(message: bytes) -> dict:
    """The document after the header, the flags and the section's kind. A handshake has none."""
    if int.from_bytes(message[12:16], "little") != _OP_MSG:
        return {}
    return bson.decode(message[21 : 21 + int.from_bytes(message[21:25], "little")])
