"""Ports on loopback."""

import os
import random
import socket

LOOPBACK = "127.0.0.1"
# Below the range that outgoing connections draw from, so that a server finds its port free on a restart.
_RANGE = range(20_000, 32_000)
LISTENER_VARIABLE = "_CRONCE_HTTP_FD"
"""Tells a node of `cronce dev` the descriptor of the socket on which to serve its dashboard."""


def listen_on_loopback(preferred: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, preferred))
    except OSError:
        return socket.create_server((LOOPBACK, 0))


def inherited_listener() -> socket.socket | None:
    """Neither the socket nor the variable goes on to jobs."""
    if (descriptor := os.environ.pop(LISTENER_VARIABLE, None)) is None:
        return None
    listener = socket.socket(fileno=int(descriptor))
    listener.set_inheritable(False)
    return listener


def free_port(preferred: int | None = None) -> int:
    """For a server that cannot be given a socket. Another may take the port before it does."""
    for port in ([preferred] if preferred else []) + random.SystemRandom().sample(_RANGE, 50):
        if _is_free(port):
            return port
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
