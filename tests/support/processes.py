"""Finding and ending the processes that a test started, orphans included."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from tests.support.waiting import wait_for


def is_alive(process: psutil.Process | int) -> bool:
    """A zombie is dead: in a container, nobody may ever reap it."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening_ports(pid: int) -> list[int]:
    with suppress(psutil.Error):
        sockets = psutil.Process(pid).net_connections("tcp")
        return [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]
    return []


def port_of(pid: int) -> int:
    """Of a server that was told to listen on port 0, once it does."""
    (port,) = wait_for(lambda: listening_ports(pid), 90, what=f"process {pid} to listen")
    return port


def freeze_tree(pid: int) -> list[psutil.Process]:
    """Stop a process and all its descendants, also those born meanwhile."""
    frozen: list[psutil.Process] = []
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        while fresh := [each for each in (root, *root.children(recursive=True)) if each not in frozen]:
            for process in fresh:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            frozen += fresh
    return frozen


def kill_all(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Family:
    """The processes started with `env`. They inherit it, so they are found whoever their parent is now."""

    def __init__(self) -> None:
        self.env = {"TEST_FAMILY": secrets.token_hex(8)}
        # Creation times derive from the boot time, which is rounded.
        self._since = time.time() - 5

    def living(self) -> list[psutil.Process]:
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.create_time() > self._since and self.env.items() <= process.environ().items():
                    found.append(process)
        return [process for process in found if is_alive(process)]

    def kill(self) -> None:
        def none_left() -> bool:
            kill_all(living := self.living())
            return not living

        wait_for(none_left, what="the test's processes to die")
