"""Moves on the locks that wait with no owner: for a retry, for a shared `lock`, or for a fan-out's items."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial

from cronce.model.claim import Ended
from cronce.model.completion import Conclusion
from cronce.model.lease import Members
from cronce.model.lock import WaitingLock, WaitsFor
from cronce.model.order import first_in_line
from cronce.model.run import Ending, RunState
from cronce.node.capacity import Capacity
from cronce.node.completion.completer import Completed, Completer
from cronce.node.completion.fanouts import FanOuts
from cronce.node.events import Event, Events
from cronce.node.intake.claims import Claims
from cronce.node.intake.turns import Contender, Turns
from cronce.node.routines import Routine
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.node.session.doorbell import LONGEST_POLL
from cronce.store.connection import Session
from cronce.store.database import Store

_LOOK_AHEAD = timedelta(seconds=LONGEST_POLL + 1)
_CROWD = 16


class WaitingLocks:
    def __init__(
        self,
        store: Store,
        claims: Claims,
        fan_outs: FanOuts,
        completer: Completer,
        capacity: Capacity,
        admission: Admission,
        turns: Turns,
        clock: Clock,
        events: Events,
        *,
        members: Callable[[], Members],
        quiet: Callable[[], Awaitable[None]],
        every: Callable[[], float],
    ) -> None:
        self._store, self._claims, self._fan_outs, self._completer = store, claims, fan_outs, completer
        self._capacity, self._admission, self._clock, self._events = capacity, admission, clock, events
        self._members, self._quiet = members, quiet
        self.routine = Routine("waiting locks", self._move_on, every, rest=0.01)
        self._contender = Contender(turns, capacity, clock, self.routine, events)
        events.on(
            *(Event.HEARD_OF_UNBLOCKED_WORK, Event.MEMBERS_CHANGED),
            *(Event.LINED_UP, Event.CANCEL_REQUESTED, Event.FAN_OUT_ADVANCED),
            do=self.routine.again,
        )

    def is_starved(self) -> bool:
        return self._contender.is_starved()

    def completed(self, done: Completed) -> None:
        if any(map(_leaves_work_waiting, done.conclusions)):
            self._events.tell(Event.WORK_UNBLOCKED)
        elif items := sum(each.claim.attempt.item is not None for each in done.conclusions):
            # In a large fan-out, looking for its end after every write would cost more than the items.
            self.routine.again(0.25 if items > _CROWD else 0)

    async def _move_on(self) -> None:
        if not self._admission.has_joined():
            return
        await self._quiet()
        now = self._clock.date()
        async with self._store.in_order() as session:
            with self._contender.round():
                locks = await self._store.locks.waiting(now + _LOOK_AHEAD, session)
                await self._start(locks, now)
            if ended := [ending for lock in locks if (ending := await self._advance(lock, now, session))]:
                await self._completer.complete(ended)

    async def _start(self, locks: list[WaitingLock], now: datetime) -> None:
        held = await self._store.locks.shared_locks_held() if any(lock.spec.lock for lock in locks) else set()
        for move in first_in_line(locks, held, self._members(), now):
            job, pinned_to = self._admission.runnable(move.lock), move.lock.claim.attempt.inputs.pinned_to
            if job and self._contender.may_start(move.lock, pinned_to):
                with self._capacity.take(1) as place:
                    await self._claims.claim_lock(job, place, partial(self._store.locks.claim_waiting, move))

    async def _advance(self, lock: WaitingLock, now: datetime, session: Session) -> Ended | None:
        if lock.waits_for is WaitsFor.ITEMS:
            return await self._fan_outs.advance(lock, session)
        if lock.claim.cancel:
            return Ended(lock.claim, Ending(RunState.CANCELLED, now, lock.claim.cancel))
        if lock.ready_at > now:
            self.routine.again((lock.ready_at - self._clock.date()).total_seconds())
        return None


def _leaves_work_waiting(done: Conclusion) -> bool:
    claim = done.claim
    return claim.on_lock and bool(done.retry or claim.attempt.fans_out or claim.spec.lock)
