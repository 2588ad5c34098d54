"""A pipe into a log file, as a collector of logs keeps one, which can stop reading it."""

import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class LogPipe:
    """Give `inlet` to a process, and close it. The copying ends when that process and its children have."""

    def __init__(self, file: Path) -> None:
        self._outlet, inlet = os.pipe()
        self.inlet = os.fdopen(inlet, "wb")
        self._reading = threading.Lock()
        file.touch()
        threading.Thread(target=self._copy, args=[file], daemon=True).start()

    @contextmanager
    def unread(self) -> Iterator[None]:
        """Blank lines fill it at once, so that the next write would block."""
        with self._reading:
            # Opened anew, or the process's own writes would stop blocking too.
            filler = os.open(f"/proc/self/fd/{self._outlet}", os.O_WRONLY | os.O_NONBLOCK)
            for size in (select.PIPE_BUF, 1):
                with suppress(BlockingIOError):
                    while True:
                        os.write(filler, b"\n" * size)
            os.close(filler)
            yield

    def _copy(self, file: Path) -> None:
        with file.open("ab", buffering=0) as log, open(self._outlet, "rb", buffering=0) as outlet:
            waiting = select.poll()
            waiting.register(outlet, select.POLLIN)
            while waiting.poll():
                with self._reading:
                    if not log.write(outlet.read(1 << 16)):
                        return
