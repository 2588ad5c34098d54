"""`python -m cronce` without the wait for its imports, which are most of what a short test costs.

Each is a process and a session of its own, forked from a server that has done nothing but import.
"""

import atexit
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ")


def _read_at_start(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class ForkServer:
    """It starts at its first request, and ends with this process."""

    def __init__(self, env: dict[str, str]) -> None:
        self._env, self._lock = env, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def suits(self, env: dict[str, str]) -> bool:
        """Some variables, such as those of a wrong clock, count only as a program starts."""
        return sys.platform == "linux" and _read_at_start(env) == _read_at_start(self._env)

    def ask(self, request: dict, streams: Sequence[IO] = ()) -> int:
        with self._lock:
            if not self._process:
                self._start()
            socket.send_fds(self._line, [json.dumps(request).encode()], [each.fileno() for each in streams])
            try:
                return int(self._line.recv(32))
            except (ValueError, ConnectionError):
                raise RuntimeError(
                    f"The fork server ended:\n{self._process.stdout.read().decode()}"
                ) from None

    def run(
        self, args: Sequence[object], *, cwd: Path, env: dict[str, str], input: str, timeout: float
    ) -> subprocess.CompletedProcess[str]:
        with TemporaryFile("w+") as stdin, TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
            stdin.write(input)
            stdin.seek(0)
            child = Forked(self, args, cwd, env, (stdin, stdout, stderr))
            try:
                status = child.wait(timeout)
            finally:
                child.signal(signal.SIGKILL)
                child.wait()
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(args, status, stdout.read(), stderr.read())

    def _start(self) -> None:
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.support.fork_server", str(theirs.fileno())],
                env=self._env,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        atexit.register(self._line.close)


class Forked:
    """What tests use of a `Child`. The first of `args` is the module to run."""

    def __init__(
        self,
        server: ForkServer,
        args: Sequence[object],
        cwd: Path,
        env: dict[str, str],
        streams: Sequence[IO],
    ) -> None:
        self._server, self._args = server, list(map(str, args))
        self.pid = server.ask({"args": self._args, "cwd": str(cwd), "env": env}, streams)
        self._ending = os.pidfd_open(self.pid)
        self._status: int | None = None

    def poll(self, timeout: float | None = 0) -> int | None:
        if self._status is None and select.select([self._ending], [], [], timeout)[0]:
            self._status = self._server.ask({"reap": self.pid})
            os.close(self._ending)
        return self._status

    def wait(self, timeout: float | None = None) -> int:
        if (status := self.poll(timeout)) is None:
            raise subprocess.TimeoutExpired(self._args, timeout)
        return status

    def signal(self, number: int) -> None:
        if self._status is None:
            os.kill(self.pid, number)
