"""Running a job's waiting tasks one straight after another, when there are many and they are brief.

Each still claims and releases the lock. What goes is the wait for the next node to hear that it is free, and
the reads, which are made while the run before is being completed.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cronce.config.job import Job
from cronce.model.claim import Claim, Holder
from cronce.model.completion import Conclusion
from cronce.model.lock import LockHead
from cronce.model.lock_transitions import ClaimForTask, Release, take_for_task
from cronce.model.run import CANCELLED_WHILE_WAITING
from cronce.model.slots import slots_would_wait
from cronce.model.task import Task, TaskState
from cronce.node.capacity import Capacity
from cronce.node.events import Event, Events
from cronce.node.intake.claims import Claims
from cronce.node.intake.turns import Turns
from cronce.node.routines import Spawn
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.store.connection import Session
from cronce.store.database import Store

_LONG_LINE = 32
_LONGEST = 1.0
"""Seconds. Then it is the next node's turn."""


class Series:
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
    ) -> None:
        self._store, self._claims, self._capacity, self._admission = store, claims, capacity, admission
        self._turns, self._clock, self._events, self._spawn = turns, clock, events, spawn
        self._released: dict[str, asyncio.Event] = {}
        """Of each job that has a series under way, whether its latest run has let go of the lock."""

    def has(self, job: str) -> bool:
        return job in self._released

    def begin(self, job: Job, lock: LockHead, claim: Claim, read_in: Session) -> None:
        """After a run that has just started."""
        self._released[job.name] = asyncio.Event()
        self._spawn(self._run(job, lock, claim, read_in))

    def goes_on_after(self, done: Conclusion) -> bool:
        """If so, telling the other nodes that the lock is free is left to the series."""
        if isinstance(done.lock, Release) and (released := self._released.get(done.claim.job)):
            released.set()
            return True
        return False

    async def _run(self, job: Job, lock: LockHead, first: Claim, read_in: Session) -> None:
        released, until = self._released[job.name], time.monotonic() + _LONGEST
        claim: Claim | None = first
        ran: set[str | None] = set()
        try:
            if await self._store.tasks.count(TaskState.PENDING, job.name, up_to=_LONG_LINE) < _LONG_LINE:
                return
            async with self._store.in_order(read_in) as session:
                while claim:
                    ran.add(claim.attempt.task)
                    # As the release will leave it. If another node claims it meanwhile, our claim notices.
                    lock = replace(lock, version=claim.fence, token=claim.token)
                    claim = await self._start_after(claim, job, lock, ran, until, session)
        finally:
            del self._released[job.name]
            if ran or released.is_set():
                self._events.tell(Event.WORK_UNBLOCKED)

    async def _start_after(
        self, previous: Claim, job: Job, lock: LockHead, ran: set[str | None], until: float, session: Session
    ) -> Claim | None:
        store, released = self._store, self._released[job.name]
        in_line = await store.tasks.next_for_lock(job.name, 2, session)
        if (task := next((each for each in in_line if each.id not in ran), None)) is None:
            return None
        if (task.work or task.id) == previous.attempt.work:
            return None  # Its number follows from a record that may not be stored yet.
        last_attempt = await store.runs.last_attempt(task.work or task.id, session)
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic()):
                await released.wait()
        if not (released.is_set() and time.monotonic() < until and self._may_start(job, lock, task)):
            return None
        slots_wait = slots_would_wait(lock, job.rules, self._clock.now())
        move = take_for_task(lock, job.spec, task, last_attempt, slots_wait=slots_wait)
        if not isinstance(move, ClaimForTask):
            return None
        released.clear()
        with self._capacity.take(1) as place:
            return await self._claims.claim_lock(job, place, partial(self._claim, move, task))

    def _may_start(self, job: Job, lock: LockHead, task: Task) -> bool:
        """Whether a slot goes first takes a fresh look at the lock."""
        slot_is_due = lock.next_slot and lock.next_slot.timestamp() + job.rules.delay <= self._clock.now()
        ours = self._turns.wait_for(lock, task.inputs.pinned_to) is not None
        return ours and not slot_is_due and self._capacity.room > 0 and self._admission.runnable(lock) is job

    async def _claim(self, move: ClaimForTask, task: Task, holder: Holder) -> Claim | None:
        """The task may have been cancelled since it was read."""
        write = self._store.locks.claim_for_task(move, holder)
        claim, stored = await asyncio.gather(write, self._store.tasks.get(task.id))
        if claim and not (stored and stored.state is TaskState.PENDING):
            return replace(claim, cancel=CANCELLED_WHILE_WAITING)
        return claim
