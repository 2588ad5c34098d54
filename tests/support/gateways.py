"""Web servers and proxies on loopback, which connect to nothing else."""

import base64
import select
import socket
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


def server_tls(authority, *names):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*names).configure_cert(context)
    return context


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler, host, tls):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), handler)
        self.port, self.tls, self.seen = self.server_address[1], tls, []

    def finish_request(self, request, address):
        with (
            suppress(OSError),
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as sock,
        ):
            super().finish_request(sock, address)


@contextmanager
def serving(handler, host="127.0.0.1", tls=None):
    with _Server(handler, host, tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class QuietHandler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Echo(QuietHandler):
    def do_GET(self):
        self.answer(200, b"site" + self.body())

    do_POST = do_GET


def _relay(client, host, port):
    """Whatever the name, the other end is on loopback."""
    with socket.create_connection(("::1" if host == "::1" else "127.0.0.1", port)) as upstream:
        other = {client: upstream, upstream: client}
        while True:
            for ready in select.select(list(other), [], [])[0]:
                if not (data := ready.recv(1 << 16)):
                    return
                other[ready].sendall(data)


def _is_let_in(user, password):
    return not user or (user, password) == ("ann", "p@ss/word")


class HttpProxy(QuietHandler):
    """Notes what it is asked for. It answers a plain request itself."""

    def admitted(self):
        login = base64.b64decode(self.headers.get("Proxy-Authorization", "")[6:]).decode()
        self.server.seen.append(f"{self.command} {self.path} {login}".strip())
        return _is_let_in(*login.partition(":")[::2]) or self.answer(407)

    def do_GET(self):
        if self.admitted():
            self.answer(200, b"site")

    def do_CONNECT(self):
        if self.admitted():
            self.send_response(200)
            self.end_headers()
            target = urlsplit(f"//{self.path}")
            _relay(self.connection, target.hostname, target.port)


class SocksProxy(BaseRequestHandler):
    """Versions 4, 4a and 5. Notes the version, and the host as it was given."""

    def handle(self):
        version = self.read(1)[0]
        if target := self.version_4() if version == 4 else self.version_5():
            self.server.seen.append(f"SOCKS{version} {target[0]}")
            _relay(self.request, *target)

    def read(self, count):
        return self.request.recv(count, socket.MSG_WAITALL)

    def counted(self):
        return self.read(self.read(1)[0])

    def until_nul(self):
        return b"".join(iter(lambda: self.read(1).strip(b"\0"), b"")).decode()

    def version_4(self):
        _, port, address = struct.unpack(">BH4s", self.read(7))
        self.until_nul()
        host = self.until_nul() if address.startswith(b"\0\0\0") else socket.inet_ntoa(address)
        self.request.sendall(b"\0\x5a" + bytes(6))
        return host, port

    def version_5(self):
        with_login = 2 in self.counted()
        self.request.sendall(b"\5\2" if with_login else b"\5\0")
        if with_login:
            self.read(1)
            let_in = _is_let_in(self.counted().decode(), self.counted().decode())
            self.request.sendall(b"\1\0" if let_in else b"\1\1")
            if not let_in:
                return None
        if (kind := self.read(4)[3]) == 3:
            host = self.counted().decode()
        else:
            family, size = (socket.AF_INET, 4) if kind == 1 else (socket.AF_INET6, 16)
            host = socket.inet_ntop(family, self.read(size))
        port = int.from_bytes(self.read(2))
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        return host, port
