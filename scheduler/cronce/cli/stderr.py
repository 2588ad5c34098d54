"""A node's standard error, which must never make it wait."""

import io
import os
import select
from collections.abc import Callable

from cronce.node.spool import Spool


class _Descriptor:
    def __init__(self, number: int) -> None:
        self._number = number
        self._in_mid_line = False

    def write(self, lines: list[bytes]) -> None:
        """Not through Python's stream, whose lock a stuck write would hold as the interpreter exits."""
        rest = b"\n" * self._in_mid_line + b"".join(lines)  # A disk may have filled up half way.
        while rest:
            try:
                written = os.write(self._number, rest)
            except BlockingIOError:  # Another process that shares it has made it non-blocking.
                select.select([], [self._number], [])
            else:
                self._in_mid_line, rest = not rest[:written].endswith(b"\n"), rest[written:]


class SpooledStderr(io.TextIOBase):
    """Stands in for `sys.stderr`, and so takes warnings and tracebacks as well as the log."""

    def __init__(self, descriptor: int, encoding: str, notice: Callable[[int], str]) -> None:
        self._encoding, self._unended = encoding, ""
        # A pipe keeps a write of this size in one piece, also when several nodes share it.
        self.spool: Spool[bytes] = Spool(
            _Descriptor(descriptor).write,
            lambda count: self._encode(notice(count)),
            at_once=select.PIPE_BUF,
        )

    def write(self, text: str) -> int:
        lines, end, self._unended = (self._unended + text).rpartition("\n")
        if end:
            self.write_line(lines)
        return len(text)

    def write_line(self, line: str) -> None:
        encoded = self._encode(line)
        self.spool.put(encoded, len(encoded))

    def finish(self) -> None:
        if self._unended:
            self.write("\n")
        self.spool.close()

    def _encode(self, line: str) -> bytes:
        return f"{line}\n".encode(self._encoding, "backslashreplace")
