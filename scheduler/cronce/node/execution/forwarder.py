"""`output.forward`: each line of output into the node's log, as fast as the node and the log can spare."""

import time
from collections.abc import Awaitable, Callable, Iterator

from cronce.node import spool
from cronce.node.execution.inbox import Inbox
from cronce.node.log import Log
from cronce.node.routines import Routine
from cronce.runners.outboxes import Piece
from cronce.text import counted

LONGEST_LINE = 16 * 1024
"""Characters. A longer one goes on in the next record."""
_SLICE = 0.005
_ASK_THE_LOG_EVERY = 0.01


class Forwarder:
    """It works a slice and rests a slice, so that the timer and the heartbeat hardly notice."""

    def __init__(
        self, ask_for_more: Callable[[], None], log: Log, quiet: Callable[[], Awaitable[None]]
    ) -> None:
        self._log, self._quiet = log, quiet
        self._unended: dict[str, str] = {}
        self._lines: Iterator[str] | None = None
        """What is left of the first piece."""
        self.routine = Routine("forwarded output", self._step)
        self.inbox = Inbox(ask_for_more, self.routine.again)

    async def _step(self) -> None:
        await self._quiet()
        # The node's own lines need the room. Meanwhile the supervisor holds the output.
        if self.inbox.pieces and spool.is_backed_up():
            return self.routine.again(_ASK_THE_LOG_EVERY)
        until = time.monotonic() + _SLICE
        while self.inbox.pieces:
            piece = self.inbox.pieces[0]
            self._lines = self._lines or self._split(piece)
            for line in self._lines:
                self._log.forward(piece.job, piece.run_id, line)
                if time.monotonic() > until:
                    return self.routine.again(_SLICE)
            if count := piece.dropped:
                message = f"{piece.job}: {counted(count, 'line')} of output had no room to wait for the log"
                self._log.warn("output_dropped", message, job=piece.job, run_id=piece.run_id, count=count)
            self._lines = None
            self.inbox.done_with(1)

    def _split(self, piece: Piece) -> Iterator[str]:
        text = self._unended.pop(piece.run_id, "") + piece.text
        lines, unended = split_lines(text, is_whole=piece.is_last or piece.dropped > 0)
        if unended:
            self._unended[piece.run_id] = unended
        return iter(lines)


def split_lines(text: str, *, is_whole: bool) -> tuple[list[str], str]:
    """The lines, and the start of one that is yet to end."""
    *ended, unended = text.split("\n")
    if is_whole and unended:
        ended, unended = [*ended, unended], ""
    lines = [part for line in ended for part in _parts(line.removesuffix("\r"))]
    *full, unended = _parts(unended)
    return lines + full, unended


def _parts(line: str) -> list[str]:
    return [line[start : start + LONGEST_LINE] for start in range(0, len(line) or 1, LONGEST_LINE)]
