"""The address given to `--http`, and the socket that listens on it."""

import errno
import ipaddress
import re
import socket

from cronce.errors import CronceError, UsageError
from cronce.local.ports import inherited_listener

_ADDRESS = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<host>[\w.-]*)):(?P<port>[0-9]{1,5})", re.ASCII)
_FIXES = {
    errno.EADDRINUSE: "something else listens there; stop it, or choose another port",
    errno.EADDRNOTAVAIL: "this machine has no such address; use 127.0.0.1, or 0.0.0.0 for all that it has",
    errno.EACCES: "this user may not listen on that port; choose one above 1023",
}


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name can be pointed elsewhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse(address: str, *, guarded: bool) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(address)
    if not found or int(found["port"]) > 65535:
        raise UsageError(f"--http {address[:80]!a}: write HOST:PORT, like 127.0.0.1:8420 or [::1]:8420")
    host = found["six"] or found["host"] or "0.0.0.0"
    if not guarded and not is_loopback(host):
        raise UsageError(
            f"--http {address!a} would let other machines control the jobs; "
            f"set CRONCE_HTTP_TOKEN, or use 127.0.0.1:{found['port']}"
        )
    return "127.0.0.1" if host.lower() == "localhost" else host, int(found["port"])


def listen(address: str, *, guarded: bool) -> socket.socket:
    host, port = parse(address, guarded=guarded)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = inherited_listener() or socket.create_server((host, port), family=family)
    except OSError as error:
        fix = _FIXES.get(error.errno or 0, f"cannot listen there ({error.strerror}); check the host")
        raise CronceError(f"--http {address!a}: {fix}") from None
    # asyncio does not set it for a socket made this way, and each answer would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
