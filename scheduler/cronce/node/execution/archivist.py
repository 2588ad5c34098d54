"""`output.keep`: storing the pieces of output, apart from outcomes, so that no lock waits for them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta

from cronce.model.portions import BARE_DOCUMENT, first_portion, text_weight
from cronce.model.run import OutputPiece
from cronce.node.execution.inbox import Inbox
from cronce.node.log import Log
from cronce.node.portioner import Portioner
from cronce.node.refusals import is_passing
from cronce.node.routines import Routine
from cronce.reading import MIB
from cronce.runners.outboxes import Piece
from cronce.store.outputs import Outputs

_LEAST_MARGIN, _MOST_MARGIN = 10.0, 3600.0
_TO_GATHER, _LOOK_EVERY = 0.5, 1.0


class Archivist:
    """Pieces expire with their run, whose end is not known as they are written.

    So they get a margin, which is renewed while the run lasts, and which a node that dies leaves in place.
    """

    def __init__(
        self,
        outputs: Outputs,
        ask_for_more: Callable[[], None],
        log: Log,
        *,
        history: Callable[[], float],
        expiry: Callable[[], datetime],
        is_running: Callable[[str], bool],
        quiet: Callable[[], Awaitable[None]],
    ) -> None:
        self._outputs, self._log, self._history, self._expiry = outputs, log, history, expiry
        self._is_running, self._quiet = is_running, quiet
        self._dated_at: dict[str, float] = {}
        """Of the runs whose pieces have a margin: when the oldest got it."""
        self._whole: set[str] = set()
        """Those of them whose last piece is stored."""
        self._portion = Portioner(MIB // 2)
        self.routine = Routine("kept output", self._step)
        self.inbox = Inbox(ask_for_more, self.routine.again)

    def is_busy(self) -> bool:
        return self.inbox.is_busy() or bool(self._whole)

    async def _step(self) -> None:
        await self._quiet()
        began, some = time.monotonic(), first_portion(self.inbox.pieces, _weight, self._portion.size)
        if some:
            await self._store(some)
        await self._redate()
        # As long again, which leaves half of MongoDB and of the link to claims and leases.
        rest = time.monotonic() - began
        is_a_trickle = (
            len(some) == len(self.inbox.pieces) and sum(map(_weight, some)) < self._portion.size / 8
        )
        await asyncio.sleep(max(rest, _TO_GATHER) if some and is_a_trickle and self._dated_at else rest)
        if some:
            self.inbox.done_with(len(some))
        if self.inbox.pieces or self._dated_at:
            self.routine.again(0 if self.inbox.pieces else _LOOK_EVERY)

    async def _store(self, some: Sequence[Piece]) -> None:
        dated_at, expiry = time.monotonic(), self._expiry() + timedelta(seconds=self._margin())
        try:
            if pieces := [OutputPiece(each.run_id, each.start, each.text) for each in some if each.text]:
                with self._portion.sending(sum(map(_weight, some))):
                    await self._outputs.add(pieces, expiry)
        except Exception as error:
            if not is_passing(error):  # It would hold up all that comes after it for good.
                self.inbox.done_with(len(some))
            raise
        for piece in some:
            self._dated_at.setdefault(piece.run_id, dated_at)
            if piece.is_last:
                self._whole.add(piece.run_id)
            if piece.dropped:
                message = f"{piece.job}: some output is not kept, since it had no room to wait for MongoDB"
                self._log.warn("output_dropped", message, job=piece.job, run_id=piece.run_id)

    async def _redate(self) -> None:
        now, margin = time.monotonic(), self._margin()
        for run_id, dated_at in list(self._dated_at.items()):
            if run_id in self._whole:
                await self._outputs.redate(run_id, self._expiry())
                self._whole.remove(run_id)
                del self._dated_at[run_id]
            elif now > dated_at + margin / 2:
                await self._outputs.redate(run_id, self._expiry() + timedelta(seconds=margin))
                self._dated_at[run_id] = now
                if not self._is_running(run_id):  # Its supervisor may have died, and no last piece comes.
                    del self._dated_at[run_id]

    def _margin(self) -> float:
        return min(max(self._history(), _LEAST_MARGIN), _MOST_MARGIN)


def _weight(piece: Piece) -> int:
    return BARE_DOCUMENT + text_weight(piece.text)
