"""Claiming queue messages and fan-out items: many in one write, oldest first."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from cronce.config.job import Config, Job
from cronce.model.claim import Claim, Holder
from cronce.model.edits import may_claim_items
from cronce.model.lock import LockHead
from cronce.model.queue import choose, free_seats, in_batches
from cronce.model.run import Kind
from cronce.model.task import Candidate, TaskState
from cronce.model.task_transitions import ClaimTasks, SendToLock
from cronce.node.capacity import Capacity
from cronce.node.completion.completer import Completed
from cronce.node.events import Event, Events
from cronce.node.execution.call import Call
from cronce.node.execution.runner import Runner
from cronce.node.intake.claims import Claims
from cronce.node.intake.sizes import ClaimSizes
from cronce.node.intake.turns import Turns
from cronce.node.refusals import Refusals
from cronce.node.routines import Routine
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.store.locks import Locks
from cronce.store.tasks import Tasks

_WIDEST_WINDOW = 4
_CROWD = 16
_TO_GATHER = 0.15
_LIST_KEEPS_FOR = 0.5


class Starving(Protocol):
    def is_starved(self) -> bool:
        """It has something to start, and there was no room."""


class Queue:
    def __init__(
        self,
        tasks: Tasks,
        locks: Locks,
        claims: Claims,
        runner: Runner,
        capacity: Capacity,
        admission: Admission,
        turns: Turns,
        clock: Clock,
        events: Events,
        *,
        config: Callable[[], Config],
        swamped: Callable[[], bool],
        gives_way_to: Sequence[Starving],
        every: Callable[[], float],
    ) -> None:
        self._tasks, self._locks, self._claims, self._runner = tasks, locks, claims, runner
        self._capacity, self._admission, self._turns, self._clock = capacity, admission, turns, clock
        self._events, self._config, self._swamped = events, config, swamped
        self._gives_way_to = gives_way_to
        self._round = 0
        self._listed: list[str] = []
        self._listed_at = self._listed_until = 0.0
        self._sighted: dict[str, dict[str, float]] = {}
        """By job, for `choose`."""
        self._sizes = ClaimSizes()
        self._wants_room = self._held_back = False
        self.routine = Routine("queues", self._drain, every)
        events.on(Event.HEARD_OF_READY_TASKS, Event.MEMBERS_CHANGED, do=self.routine.again)
        events.on(Event.ROOM_LEFT, do=self._room_left)

    def completed(self, done: Completed) -> None:
        ended = [each for each in done.conclusions if each.task]
        if ended and not (done.own and self._admission.takes_work()):
            # Whatever these held up is for the other nodes.
            self._events.tell(Event.TASKS_MADE_READY)
            self._events.tell(Event.WORK_UNBLOCKED)
        elif any(each.retry for each in ended):
            self._events.tell(Event.TASKS_MADE_READY)
        elif ended or self._held_back:
            self.routine.again()

    def _room_left(self) -> None:
        if self._wants_room:
            self.routine.again()

    async def _drain(self) -> None:
        self._wants_room = True
        others_starve = any(part.is_starved() for part in self._gives_way_to)
        may_claim = self._admission.takes_work() and self._capacity.room and not others_starve
        self._held_back = self._swamped()
        if not may_claim or self._held_back:
            return
        names = [name for name in await self._jobs_with_work() if name in self._config().jobs]
        locks = await self._locks.heads(names)
        jobs = [(job, lock) for lock in locks if not lock.paused and (job := self._admission.runnable(lock))]
        self._wants_room = bool(jobs)
        self._round += 1
        self._sighted = {job.name: self._sighted.get(job.name, {}) for job, _ in jobs}
        with Refusals() as refusals:
            for number in range(len(jobs)):
                if share := -(-self._capacity.room // (len(jobs) - number)):
                    with refusals.put_off():
                        await self._take(*jobs[(number + self._round) % len(jobs)], share)

    async def _jobs_with_work(self) -> list[str]:
        """Under load the answer holds for a moment, since MongoDB reads past every task just finished."""
        if time.monotonic() >= self._listed_until:
            self._listed, self._listed_at = await self._tasks.jobs_with(TaskState.READY), time.monotonic()
        else:
            self.routine.again(self._listed_until - time.monotonic())
        return self._listed

    async def _take(self, job: Job, lock: LockHead, share: int) -> None:
        size, seats, items = job.keys.batch, [], may_claim_items(lock, job.spec)
        if job.keys.max_parallel:
            seats = free_seats(job.keys.max_parallel, await self._tasks.seats_taken(job.name), share)
            if not (share := len(seats)):
                return
        wanted = min(share * size, max(self._config().cluster.claim_batch, size))
        wanted = self._sizes.worth_reading(job.name, wanted)
        chosen = await self._choose(job, wanted, items_barred=not items and lock.fan_out is not None)
        batches = in_batches(chosen, size)[: min(share, self._capacity.room)]
        if not batches or not self._admission.takes_work():
            return
        with self._capacity.take(len(batches)) as places:
            holder = self._claims.new_holder()
            claim = self._sizes.measure(job.name, chosen, self._claim(job, batches, seats, holder, items))
            calls = await self._claims.send(holder, (), claim)
            self._runner.start(calls, places)
        self.routine.again(0 if calls else 0.01)
        if len(calls) > _CROWD:
            self._listed_until = self._listed_at + _LIST_KEEPS_FOR
        if _CROWD < len(calls) < min(share, wanted):
            # They come no faster than we take them, and large claims are cheaper.
            await asyncio.sleep(_TO_GATHER)

    async def _choose(self, job: Job, wanted: int, *, items_barred: bool) -> list[Candidate]:
        keys = job.keys
        # Sharing out the messages of batches would only make those smaller.
        position, nodes = (0, 1) if keys.batch > 1 else self._turns.order().place(job.definition)
        window = wanted * (1 if keys.max_parallel else min(nodes, _WIDEST_WINDOW))
        needs_lock = bool(keys.lock or keys.for_each)
        in_detail = needs_lock or keys.batch > 1 or items_barred or self._sizes.must_weigh(job.name)
        candidates = await self._tasks.candidates(job.name, window, in_detail=in_detail)
        if items_barred:
            candidates = [task for task in candidates if task.kind is not Kind.ITEM]
        crowded = len(candidates) > _CROWD and not keys.max_parallel
        choice = choose(
            candidates,
            (position, nodes),
            self._turns.patience(),
            self._clock.now(),
            needs_lock=needs_lock,
            sighted=self._sighted[job.name] if crowded else None,
        )
        self._sighted[job.name] = choice.sighted
        if choice.look_again_in is not None:
            self.routine.again(choice.look_again_in)
        if choice.for_the_lock:
            await self._tasks.send_to_lock(SendToLock(choice.for_the_lock))
            self._events.tell(Event.WORK_UNBLOCKED)
        return self._sizes.fitting(choice.to_claim[:wanted])

    async def _claim(
        self, job: Job, batches: list[list[str]], seats: list[int], holder: Holder, items: bool
    ) -> list[Call]:
        now, rest = self._clock.date(), [one for batch in batches for one in batch]
        won: dict[str, Claim] = {}
        if seats:
            # The first task of each call takes the seat, and the rest of its batch rides along.
            won = await self._tasks.claim(
                ClaimTasks([batch[0] for batch in batches], now, seats, items), holder, job.spec
            )
            rest = [one for batch in batches if batch[0] in won for one in batch[1:]]
        if rest:
            won |= await self._tasks.claim(ClaimTasks(rest, now, items=items), holder, job.spec)
        calls = (Call(job, [won[one] for one in batch if one in won]) for batch in batches)
        return [call for call in calls if call.claims]
