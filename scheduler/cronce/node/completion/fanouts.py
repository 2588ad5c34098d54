"""A fan-out that waits for its items: letting them go, cancelling them, seeing that all have ended."""

from collections.abc import Callable
from datetime import datetime

from cronce.model.claim import Claim, Ended
from cronce.model.fanout import ending_of
from cronce.model.lease import Members
from cronce.model.lock import WaitingLock
from cronce.model.task import OpenItems
from cronce.model.task_transitions import CancelItems, MarkRedone, ReleaseItems, RequestCancel
from cronce.node.events import Event, Events
from cronce.node.session.clock import Clock
from cronce.store.connection import Session
from cronce.store.items import Items
from cronce.store.runs import Runs
from cronce.store.tasks import Tasks


class FanOuts:
    def __init__(
        self,
        name: str,
        tasks: Tasks,
        items: Items,
        runs: Runs,
        clock: Clock,
        members: Callable[[], Members],
        expiry: Callable[[], datetime],
        events: Events,
    ) -> None:
        self._name, self._tasks, self._items, self._runs, self._clock = name, tasks, items, runs, clock
        self._members, self._expiry, self._events = members, expiry, events

    async def advance(self, lock: WaitingLock, session: Session) -> Ended | None:
        """Returns the run's ending once no item is open."""
        claim, items = lock.claim, self._items
        if claim.cancel:
            await self._cancel_items(claim, claim.cancel)
        elif self._ours_to_release(lock) and await self._release_some(claim):
            return None
        if await items.any_open(claim.run_id, session):
            return None
        failed = await items.count_failed(claim.run_id, session)
        record = await self._runs.get(claim.run_id, session)
        if redone := claim.attempt.inputs.redo:
            await items.mark_redone(MarkRedone(redone))
        return Ended(claim, ending_of(claim, record, failed, self._clock.date()), announced=True)

    async def _cancel_items(self, claim: Claim, reason: str) -> None:
        tasks, items = self._tasks, OpenItems(claim.job, claim.run_id)
        if await tasks.cancel_some(CancelItems(items, self._clock.date(), self._expiry())):
            self._events.tell(Event.FAN_OUT_ADVANCED)
        await tasks.request_cancel(RequestCancel(items, reason))

    async def _release_some(self, claim: Claim) -> bool:
        released = await self._items.release_some(ReleaseItems(claim.job, claim.run_id, self._clock.date()))
        if released:
            self._events.tell(Event.TASKS_MADE_READY)
            self._events.tell(Event.FAN_OUT_ADVANCED)
        return released

    def _ours_to_release(self, lock: WaitingLock) -> bool:
        """It falls to the node that stored the items, while it lives: all would write the same chunk."""
        stored_by = lock.last_owner
        return stored_by == self._name or all(lease.name != stored_by for lease in self._members().live)
