"""All of a run's output, a little at a time, so that memory does not grow with it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from cronce.model.run import Output, Run, RunState
from cronce.operations import runs
from cronce.store.database import Store

_PIECES_AT_ONCE = 8
_PATIENCE = 10.0
"""For the next piece, since a node stores them at its own pace, also after the run's end."""
_STORED_WITHIN = timedelta(hours=1)


class Reading:
    def __init__(self, record: Run, *, follows: bool = False) -> None:
        """Unless it `follows`, it ends with what the run had written by now."""
        self.record, self._follows = record, follows
        self._holder: Run | None = None
        """The record that has the output."""
        self._position = 0
        self._waits_since: float | None = None

    async def more(self, store: Store) -> str | None:
        """Empty while it waits, and None at the end."""
        self._holder = self._holder or await runs.first_of_batch(store, self.record)
        if (text := await self._next(store, self._holder)) is not None:
            return text
        if not self._follows or self.record.state is not RunState.RUNNING:
            return None
        await asyncio.sleep(runs.POLL)
        self.record = await store.runs.get(self.record.id) or replace(self.record, state=RunState.LOST)
        self._holder = None
        return ""

    async def _next(self, store: Store, holder: Run) -> str | None:
        if (output := holder.output) is None:
            return None
        if self._position < len(output.head):
            return self._show(0, output.head)
        # The record of a run that was lost is older than its last pieces.
        if self._position < output.kept or (output.kept and holder.state is RunState.LOST):
            if pieces := await store.outputs.starting_at(holder.id, self._position, _PIECES_AT_ONCE):
                self._waits_since = None
                return "".join([self._show(each.start, each.text) for each in pieces])
            if self._more_may_come(holder, output):
                await asyncio.sleep(runs.POLL)
                return ""
        if self._position < output.length:
            return self._show(output.length - len(output.tail), output.tail)
        return None

    def _more_may_come(self, holder: Run, output: Output) -> bool:
        if holder.state is RunState.RUNNING and self._follows:
            return self._is_patient()
        if holder.state is RunState.LOST or self._position >= output.length - len(output.tail):
            return False
        is_recent = holder.finished_at is None or datetime.now(UTC) - holder.finished_at < _STORED_WITHIN
        return is_recent and self._is_patient()

    def _is_patient(self) -> bool:
        self._waits_since = self._waits_since or time.monotonic()
        return time.monotonic() < self._waits_since + _PATIENCE

    def _show(self, start: int, text: str) -> str:
        """The part that is new, after a note for any gap before it."""
        position, self._position = self._position, max(self._position, start + len(text))
        return runs.not_kept(start - position) + text[max(position - start, 0) :]


async def read_on(store: Store, reading: Reading) -> str | None:
    """As an operation."""
    return await reading.more(store)


async def stream(store: Store, record: Run, write: Callable[[str], object], *, follow: bool = False) -> Run:
    """Returns the run as it last was."""
    reading = Reading(record, follows=follow)
    while (text := await reading.more(store)) is not None:
        if text:
            write(text)
    return reading.record


async def whole(store: Store, target: str) -> str:
    parts: list[str] = []
    await stream(store, await runs.latest(store, target), parts.append)
    return "".join(parts)
