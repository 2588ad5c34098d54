"""A loopback proxy that makes a real MongoDB into an imitation, by changing words in its messages."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from cronce.local.ports import LOOPBACK


class Rewriter(ThreadingTCPServer):
    """A replacement has the length of what it replaces, so that the message stays well formed."""

    daemon_threads = True

    def __init__(self, target: int, requests: dict | None = None, replies: dict | None = None) -> None:
        super().__init__((LOOPBACK, 0), _Relay)
        self.port, self.target = self.server_address[1], target
        self.in_requests, self.in_replies = requests or {}, replies or {}
        self.requests: list[bytes] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Relay(BaseRequestHandler):
    def handle(self) -> None:
        with socket.create_connection((LOOPBACK, self.server.target)) as mongod:
            back = (mongod, self.request, self.server.in_replies, [])
            threading.Thread(target=_pass_on, args=back, daemon=True).start()
            _pass_on(self.request, mongod, self.server.in_requests, self.server.requests)


def _pass_on(source: socket.socket, sink: socket.socket, changes: dict, seen: list[bytes]) -> None:
    with suppress(OSError), source.makefile("rb") as stream:
        while len(size := stream.read(4)) == 4:
            message = size + stream.read(int.from_bytes(size, "little") - 4)
            seen.append(message)
            for old, new in changes.items():
                assert len(old) == len(new)
                message = message.replace(old, new)
            sink.sendall(message)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
