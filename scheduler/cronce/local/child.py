"""A child process that cannot outlive this one, even if this one dies by SIGKILL."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

# The second `read` returns when our end of the pipe closes, which the kernel does however we die.
_WATCH = 'read group || exit; read never; sleep "$1"; kill -s KILL -- "-$group" 2>/dev/null'


@contextmanager
def _stop_signals_deferred() -> Iterator[None]:
    """By swapping handlers, since a child would inherit a mask."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for one in received:
            signal.raise_signal(one)


class Child:
    """It has a session of its own, so that Ctrl-C reaches only us and we choose the order of stopping."""

    def __init__(self, argv: Sequence[object], *, linger: int = 0, **options: Any) -> None:
        """Should we die, it is killed `linger` seconds later. `options` are those of `Popen`."""
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "cronce-watcher", str(linger)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        options.setdefault("stdin", subprocess.DEVNULL)
        # A KeyboardInterrupt after the fork would leave a child that the watcher has not heard of.
        with _stop_signals_deferred():
            try:
                self.process = subprocess.Popen(list(map(str, argv)), start_new_session=True, **options)
            except BaseException:
                self._dismiss_watcher()
                raise
            self.pid = self.process.pid
            assert self._watcher.stdin
            self._watcher.stdin.write(b"%d\n" % self.pid)

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        if (status := self.process.poll()) is not None:
            self._dismiss_watcher()
        return status

    def wait(self, timeout: float | None = None) -> int:
        status = self.process.wait(timeout)
        self._dismiss_watcher()
        return status

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def stop(self, timeout: float, number: int = 15) -> int:
        """Ask it to end, by default with SIGTERM, and kill it if it has not in time."""
        self.signal(number)
        self.signal(signal.SIGCONT)
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        if self.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        return self.wait()

    def _dismiss_watcher(self) -> None:
        # Once the child is reaped, its id may become another process's.
        self._watcher.kill()
        self._watcher.wait()
        if self._watcher.stdin:
            self._watcher.stdin.close()
