"""What the operating system offers against stray processes."""

import fcntl
import os
import signal
import sys
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def python_module(module: str, *arguments: object) -> list[str]:
    """`-P` keeps the user's files from shadowing the standard library."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def adopt_orphans() -> None:
    """Become the parent of descendants whose own parent dies."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def lifeline(group: int) -> tuple[int, ...]:
    """Descriptors whose closing makes the kernel kill the process group, even if we die by SIGKILL.

    A pipe signals one end's owner when the other end closes. Both ends are armed and both stay here,
    so it works in either order, and a job that closes its descriptors cannot disarm it.
    """
    if sys.platform != "linux":
        return ()
    ends = os.pipe()
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    return ends


def kill_session(session: int) -> None:
    """For groups without a lifeline: one being started, one that left its job's, any outside Linux."""
    import subprocess

    listing = os.listdir("/proc") if sys.platform == "linux" else subprocess.getoutput("ps -axo pid=").split()
    for pid in map(int, filter(str.isdigit, listing)):
        with suppress(OSError):
            if os.getsid(pid) == session:
                os.kill(pid, signal.SIGKILL)


def act_as_init() -> None:
    """As PID 1, fork: the child returns, and the parent passes signals on and reaps orphans."""
    if os.getpid() != 1 or (child := os.fork()) == 0:
        return
    # Not SIGINT from a terminal, which reaches the child by itself and would count twice.
    signals = [signal.SIGTERM, signal.SIGHUP] + ([] if os.isatty(0) else [signal.SIGINT])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in signals:
        signal.signal(number, lambda number, _frame: os.kill(child, number))
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exit code {code}"
    with suppress(ValueError):
        return f"killed by {signal.Signals(-code).name}"
    return f"killed by signal {-code}"
