"""Copying the history of slots that did not run from the locks, which owe it, to the runs."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from cronce.model.alert import Result
from cronce.model.lock import Owing
from cronce.model.lock_transitions import ClearOwed
from cronce.model.run import RunState
from cronce.node.completion.health import HealthKeeper
from cronce.node.completion.joins import JoinKeeper
from cronce.node.session.clock import Clock
from cronce.store.connection import chunks
from cronce.store.locks import Locks
from cronce.store.runs import Runs

_AT_ONCE = 1000
_BRIEF_RUN = timedelta(seconds=3)


class OwedHistory:
    def __init__(
        self,
        locks: Locks,
        runs: Runs,
        health: HealthKeeper,
        joins: JoinKeeper,
        clock: Clock,
        expiry: Callable[[], datetime],
    ) -> None:
        self._joins = joins
        self._locks, self._runs, self._health, self._clock, self._expiry = locks, runs, health, clock, expiry

    async def copy(self, names: Sequence[str] | None = None) -> None:
        """Of these jobs, or all."""
        for some in [None] if names is None else chunks(names, _AT_ONCE):
            while owing := await self._locks.owing(some, _AT_ONCE, self._clock.date() - _BRIEF_RUN):
                await self._copy(owing)
                if len(owing) < _AT_ONCE:
                    break

    async def _copy(self, owing: list[Owing]) -> None:
        await self._runs.record_passed(owing, self._clock.date(), self._expiry())
        missed = [
            Result(lock.job, lock.spec, record.run_id(lock.job), record.state, record.last_slot)
            for lock in owing
            for record in lock.records
            if record.state is RunState.MISSED
        ]
        await self._health.note(missed)
        await self._joins.note_passed(owing)
        await self._locks.clear_owed(ClearOwed(lock.job, lock.records) for lock in owing)
