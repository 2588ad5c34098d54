"""Reading the system's table of processes. No call can signal a session, so its members must be looked up."""

import os
import subprocess
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import NamedTuple


class Member(NamedTuple):
    pid: int
    group: int
    session: int


class Status(NamedTuple):
    alive: bool
    """False for a zombie."""
    parent: int
    born: float
    """In seconds since the system's boot."""
    state: str
    """As `ps` shows it."""
    processor_time: float

    @property
    def is_stopped(self) -> bool:
        return self.state in "Tt"


def pids() -> Iterator[int]:
    listing = os.listdir("/proc") if sys.platform == "linux" else subprocess.getoutput("ps -axo pid=").split()
    return map(int, filter(str.isdigit, listing))


def members(sessions: Container[int]) -> list[Member]:
    """Zombies too."""
    found = []
    for pid in pids():
        try:
            if (session := os.getsid(pid)) in sessions:
                group = os.getpgid(pid)
                if os.getsid(pid) == session:  # Or that is the group of a process which has just left.
                    found.append(Member(pid, group, session))
        except OSError:
            continue
    return found


def status(pid: int) -> Status | None:
    """None once it has gone, and outside Linux."""
    with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
        # A process whose first thread has ended shows as a zombie, though the others go on.
        alive = fields[0] not in b"ZX" or int(fields[17]) > 1
        ticks, used = os.sysconf("SC_CLK_TCK"), int(fields[11]) + int(fields[12])
        return Status(alive, int(fields[1]), int(fields[19]) / ticks, fields[0].decode(), used / ticks)
    return None


def resident_memory(pid: int) -> int:
    """In bytes, with swap, and without the pages of files where the kernel tells those apart."""
    path = f"/proc/{pid}/status"
    amount = _memory(path, (b"RssAnon:", b"RssShmem:", b"VmSwap:"))
    return (_memory(path, (b"VmRSS:",)) or 0) if amount is None else amount


def memory_share(pid: int) -> int | None:
    """The same, with each page divided among those who share it. Slow to learn.

    None if we may not, or if the kernel does not tell, as before Linux 5.3 and under gVisor.
    """
    return _memory(f"/proc/{pid}/smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:"))


def _memory(path: str, labels: tuple[bytes, ...]) -> int | None:
    """None unless the file has the first of the labels."""
    try:
        with open(path, "rb") as file:
            amounts = dict(line.split()[:2] for line in file if line.startswith(labels))
    except ProcessLookupError:  # It has ended.
        return 0
    except OSError:
        return None
    return 1024 * sum(map(int, amounts.values())) if labels[0] in amounts else None


def variable(pid: int, name: str) -> str | None:
    """From the environment that the process was started with."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        _, found, rest = (b"\0" + file.read()).partition(f"\0{name}=".encode())
        return os.fsdecode(rest.partition(b"\0")[0]) if found else None
    return None
