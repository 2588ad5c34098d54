"""Claiming a job's lock for the oldest task that needs it: a trigger, a backfill, a retry or a follower."""

import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial

from cronce.config.job import Job
from cronce.model.completion import Conclusion
from cronce.model.lock import LockHead
from cronce.model.lock_transitions import ClaimForTask, Release, is_open_to_tasks, take_for_task
from cronce.model.slots import slot_goes_first, slots_would_wait
from cronce.model.task import Task, TaskState
from cronce.node.capacity import Capacity
from cronce.node.completion.completer import Completed
from cronce.node.events import Event, Events
from cronce.node.intake.claims import Claims
from cronce.node.intake.turns import Contender, Turns
from cronce.node.refusals import side_by_side
from cronce.node.routines import Routine, Spawn
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.store.connection import Session
from cronce.store.database import Store

_LONG_LINE = 8
_LONGEST_SERIES = 1.0

_MayStart = Callable[[LockHead, str | None], bool]


class Requests:
    def __init__(
        self,
        store: Store,
        claims: Claims,
        capacity: Capacity,
        admission: Admission,
        turns: Turns,
        clock: Clock,
        events: Events,
        spawn: Spawn,
        *,
        declared: Callable[[], Collection[str]],
        quiet: Callable[[], Awaitable[None]],
        every: Callable[[], float],
    ) -> None:
        self._store, self._claims, self._capacity, self._admission = store, claims, capacity, admission
        self._clock, self._events, self._declared, self._quiet = clock, events, declared, quiet
        self._awaited: set[str] = set()
        """Jobs for whose lock a task was last seen to wait."""
        self._turns, self._spawn = turns, spawn
        self._series: dict[str, float] = {}
        """Until when this node goes straight on to a job's next task. Taking turns costs more than a brief run."""
        self._going_on: set[str] = set()
        self.routine = Routine("requests", self._serve, every, rest=0.01)
        self._contender = Contender(turns, capacity, clock, self.routine, events)
        events.on(Event.HEARD_OF_UNBLOCKED_WORK, Event.MEMBERS_CHANGED, do=self.routine.again)

    def is_starved(self) -> bool:
        return self._contender.is_starved()

    def completed(self, done: Completed) -> None:
        released = [
            each.claim for each in done.conclusions if each.lock and not self._goes_on(each, done.own)
        ]
        if done.followed or any(claim.attempt.task or claim.job in self._awaited for claim in released):
            self._events.tell(Event.WORK_UNBLOCKED)

    def _goes_on(self, done: Conclusion, own: bool) -> bool:
        job = done.claim.job
        in_time = time.monotonic() < self._series.get(job, 0)
        if goes_on := own and in_time and isinstance(done.lock, Release):
            self._going_on.add(job)
            self._spawn(self._go_on(job))
        else:
            self._series.pop(job, None)
        return goes_on

    async def _go_on(self, name: str) -> None:
        started = False
        try:
            async with self._store.in_order() as session:
                for lock in await self._store.locks.heads([name], session=session):
                    started = await self._start_oldest_of(lock, session, self._may_go_on)
        finally:
            self._going_on.discard(name)
            if not started:
                self._series.pop(name, None)
                self._events.tell(Event.WORK_UNBLOCKED)

    def _may_go_on(self, lock: LockHead, pinned_to: str | None) -> bool:
        return self._capacity.room > 0 and self._turns.wait_for(lock, pinned_to) is not None

    async def _serve(self) -> None:
        if not self._admission.has_joined():
            return
        await self._quiet()
        with self._contender.round():
            await self._start_oldest()

    async def _start_oldest(self) -> None:
        store = self._store
        self._awaited = set(await store.tasks.jobs_with(TaskState.PENDING))
        names = [name for name in self._awaited if name in self._declared()]
        # The lock is read before the task. A task ends before its lock is released, so one that is still
        # pending then has not run, unless the lock changes again, which the claim would notice.
        async with store.in_order() as session:
            locks = await store.locks.heads(names, session=session)
            await side_by_side(partial(self._take_turn, session), list(filter(is_open_to_tasks, locks)))

    async def _take_turn(self, earlier: Session, lock: LockHead) -> None:
        if lock.job in self._going_on:
            return
        async with self._store.in_order(earlier) as session:
            if not await self._start_oldest_of(lock, session, self._contender.may_start):
                return
        until = time.monotonic() + _LONGEST_SERIES
        if await self._store.tasks.count(TaskState.PENDING, lock.job, up_to=_LONG_LINE) == _LONG_LINE:
            self._series[lock.job] = until

    async def _start_oldest_of(self, lock: LockHead, session: Session, may_start: _MayStart) -> bool:
        if not (is_open_to_tasks(lock) and (job := self._admission.runnable(lock))):
            return False
        for task in await self._store.tasks.oldest(TaskState.PENDING, job.name, 1, session):
            if not slot_goes_first(lock, job.rules, self._clock.now()) and may_start(
                lock, task.inputs.pinned_to
            ):
                return await self._start(job, lock, task, session)
        return False

    async def _start(self, job: Job, lock: LockHead, task: Task, session: Session) -> bool:
        """False unless it is running here now."""
        locks, slots_wait = self._store.locks, slots_would_wait(lock, job.rules, self._clock.now())
        with self._capacity.take(1) as place:
            last_attempt = await self._store.runs.last_attempt(task.work or task.id, session)
            move = take_for_task(lock, job.spec, task, last_attempt, slots_wait=slots_wait)
            if isinstance(move, ClaimForTask):
                return await self._claims.claim_lock(job, place, partial(locks.claim_for_task, move))
            place.give_back()
            await self._claims.line_up(locks.line_up_for_task(move))
            return False
