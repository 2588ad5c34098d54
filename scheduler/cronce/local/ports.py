"""Free ports on loopback."""

import random
import socket

LOOPBACK = "127.0.0.1"
# Below the range that outgoing connections draw from, so that a server finds its port free on a restart.
_RANGE = range(20_000, 32_000)


def free_port(preferred: int | None = None) -> int:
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
