"""A child process and its descendants, as one process group that ends together."""

import asyncio
import codecs
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

from cronce.runners.setting import LaunchError, Setting
from cronce.runners.system import lifeline

# Time for the likes of `tee` to finish writing once the main process has gone.
_LINGER = 0.3
# SIGKILL does not end a process that is stuck in the kernel, or one that became another user.
_GIVE_UP_AFTER = 5.0
_POLL = 0.01
_MOST_LAST_READS = 32

_by_pid: dict[int, "Group"] = {}


def reap() -> None:
    """On SIGCHLD. Also collects the orphans that we adopted."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if group := _by_pid.get(ended[0]):
                group.leader_exited(os.waitstatus_to_exitcode(ended[1]))


async def kill_all() -> None:
    give_up = time.monotonic() + _GIVE_UP_AFTER
    while _by_pid and time.monotonic() < give_up:
        for group in _by_pid.values():
            group.stop(0)
        await asyncio.sleep(_POLL)


class Group:
    def __init__(
        self,
        argv: Sequence[str],
        setting: Setting,
        output: Callable[[str], None],
        ended: Callable[[int], None],
        *,
        stdin: IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
        keep: Sequence[int] = (),
    ) -> None:
        """`ended` is called when the whole group has gone, with the exit code of its first process."""
        self._loop = asyncio.get_running_loop()
        self._output, self._ended = output, ended
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._kill_at: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        identity: dict[str, Any] = {}
        if user := setting.user:
            groups = os.getgrouplist(user.pw_name, user.pw_gid)
            identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}
        self._pipe, writer = os.pipe()
        try:
            self._process = subprocess.Popen(
                argv,
                env=setting.env,
                cwd=setting.cwd,
                stdin=stdin or subprocess.DEVNULL,
                stdout=stdout or writer,
                stderr=writer,
                pass_fds=keep,
                process_group=0,
                **identity,
            )
        except (OSError, ValueError) as error:
            os.close(self._pipe)
            raise LaunchError(f"cannot start {argv[0]!r}: {getattr(error, 'strerror', error)}") from None
        finally:
            os.close(writer)
        _by_pid[self._process.pid] = self
        self._lifeline = lifeline(self._process.pid)
        os.set_blocking(self._pipe, False)
        self._loop.add_reader(self._pipe, self._read)

    def stop(self, grace: float) -> None:
        """SIGTERM now, and SIGKILL after the grace."""
        if self._pipe < 0:
            return
        if grace and self._kill_at is None:
            self._signal(signal.SIGTERM)
        self._kill_after(grace)

    def drain(self) -> None:
        """Hand over what has been written so far. Bounded, since a writer may have escaped the group."""
        for _ in range(_MOST_LAST_READS):
            if self._pipe < 0 or not self._read():
                return

    def leader_exited(self, code: int) -> None:
        self._process.returncode = code
        self._await_the_rest()

    def _await_the_rest(self) -> None:
        overdue = self._kill_at is not None and self._loop.time() > self._kill_at + _GIVE_UP_AFTER
        if self._signal(0) and not overdue:
            if self._kill_at is None:
                self._kill_after(_LINGER)
            self._loop.call_later(_POLL, self._await_the_rest)
            return
        if self._timer:
            self._timer.cancel()
        self.drain()
        if rest := self._decoder.decode(b"", final=True):
            self._output(rest)
        self._loop.remove_reader(self._pipe)
        for descriptor in (self._pipe, *self._lifeline):
            os.close(descriptor)
        self._pipe = -1
        del _by_pid[self._process.pid]
        self._ended(self._process.returncode)

    def _kill_after(self, delay: float) -> None:
        when = self._loop.time() + delay
        if self._kill_at is not None and self._kill_at <= when:
            return
        self._kill_at = when
        if self._timer:
            self._timer.cancel()
        if delay:
            self._timer = self._loop.call_at(when, self._signal, signal.SIGKILL)
        else:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> bool:
        """False once the group is empty."""
        try:
            os.killpg(self._process.pid, number)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
        return True

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe, 1 << 16)
        except BlockingIOError:
            return False
        if data:
            self._output(self._decoder.decode(data))
        else:
            self._loop.remove_reader(self._pipe)
        return bool(data)
