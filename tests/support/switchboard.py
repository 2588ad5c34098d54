"""The network between the members of a replica set, which can be partitioned.

The set's configuration names a port of this relay for each member. A member that runs with test commands
gives its own port in each handshake, and that tells who is calling.
"""

import re
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from cronce.local.ports import LOOPBACK

_CALLER = re.compile(rb"\x02hostInfo\x00....[^\x00]*:(\d+)\x00", re.DOTALL)
_READ = 1 << 16


class Switchboard:
    """`ports` maps each member's own port to the one that leads to it."""

    def __init__(self, members: Iterable[int]) -> None:
        self._severed: set[frozenset[int | None]] = set()
        self._changed = threading.Condition()
        self._listeners = {member: socket.create_server((LOOPBACK, 0)) for member in members}
        self.ports = {member: each.getsockname()[1] for member, each in self._listeners.items()}
        for member in self._listeners:
            _in_a_thread(self._accept, member)

    def sever(self, member: int, others: Iterable[int]) -> None:
        """Nothing passes between them, and nothing is refused. Clients still reach all."""
        with self._changed:
            self._severed |= {frozenset((member, other)) for other in others}

    def heal(self) -> None:
        with self._changed:
            self._severed = set()
            self._changed.notify_all()

    def close(self) -> None:
        """The connections end with the members."""
        self.heal()
        for listener in self._listeners.values():
            _hang_up(listener)
            listener.close()

    def _accept(self, member: int) -> None:
        with suppress(OSError):
            while True:
                _in_a_thread(self._connect, self._listeners[member].accept()[0], member)

    def _connect(self, caller: socket.socket, member: int) -> None:
        with suppress(OSError), caller, socket.create_connection((LOOPBACK, member)) as called:
            named = _CALLER.search(caller.recv(_READ, socket.MSG_PEEK))
            pair = frozenset((member, int(named[1]) if named else None))
            backward = _in_a_thread(self._relay, called, caller, pair)
            self._relay(caller, called, pair)
            backward.join()

    def _relay(self, source: socket.socket, sink: socket.socket, pair: frozenset[int | None]) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(_READ):
                with self._changed:
                    self._changed.wait_for(lambda: pair not in self._severed)
                sink.sendall(data)
        _hang_up(sink)


def _in_a_thread(function: Callable, *arguments: object) -> threading.Thread:
    """Every majority write passes here several times, and blocking threads cost less than asyncio."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
