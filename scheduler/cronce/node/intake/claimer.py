"""Claiming slots: one `findAndModify` each, or in batches for a burst."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from cronce.config.job import Job
from cronce.model.claim import Claim, Holder
from cronce.model.lock import LockHead
from cronce.model.lock_transitions import ClaimSlot, LineUpForSlot, Reserve, SlotStep, take_slot
from cronce.model.run import run_id, slot_work
from cronce.node.capacity import Places
from cronce.node.execution.call import Call
from cronce.node.execution.runner import Runner
from cronce.node.intake.claims import Claims
from cronce.node.intake.reservations import Reservations
from cronce.node.log import Log
from cronce.node.pulse import Pulse
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.schedule.catchup import Run, on_time_for
from cronce.store.connection import StoreError, chunks
from cronce.store.locks import Locks

BURST = 16
# Well under the driver's pool of 100, so that the heartbeat never queues behind a burst.
_MOST_AT_ONCE = 32


class Plan(NamedTuple):
    job: Job
    move: ClaimSlot | LineUpForSlot

    @classmethod
    def of(cls, job: Job, lock: LockHead, run: Run) -> "Plan":
        return cls(job, take_slot(lock, job.spec, job.rules, run))


class Batch(NamedTuple):
    """Claims of one step."""

    jobs: Sequence[Job]
    moves: Sequence[ClaimSlot]


class SlotClaimer:
    def __init__(
        self,
        locks: Locks,
        claims: Claims,
        reservations: Reservations,
        runner: Runner,
        admission: Admission,
        clock: Clock,
        batch_size: Callable[[], int],
        log: Log,
    ) -> None:
        self._locks, self._claims, self._reservations, self._runner = locks, claims, reservations, runner
        self._admission, self._clock, self._batch_size, self._log = admission, clock, batch_size, log
        self._under_way = asyncio.Semaphore(_MOST_AT_ONCE)
        self.pulse = Pulse("slot claims")
        """Only a claim that wins is a success: one that loses has written nothing."""

    def split(self, plans: Sequence[Plan]) -> tuple[list[Batch], list[Plan]]:
        """The batches, and the plans to claim one by one."""
        singles: list[Plan] = []
        alike: dict[SlotStep, list[tuple[Job, ClaimSlot]]] = defaultdict(list)
        # A batch reads nothing back, so a job that was in it twice would start twice.
        for job, move in {plan.job.name: plan for plan in plans}.values():
            if len(plans) > BURST and isinstance(move, ClaimSlot):
                alike[move.step].append((job, move))
            else:
                singles.append(Plan(job, move))
        parts = [some for same in alike.values() for some in chunks(same, self._batch_size())]
        singles += [Plan(*part[0]) for part in parts if len(part) == 1]
        return [Batch(*zip(*part, strict=True)) for part in parts if len(part) > 1], singles

    async def claim(self, plans: Sequence[Plan], places: Places) -> list[str]:
        """With a place for each plan. Starts what it wins, and returns the names of the rest."""
        if len(plans) == 1:
            return await self._claim_one(plans[0], places)
        batches, singles = self.split(plans)
        claims = [self._claim_batch(batch, places) for batch in batches]
        claims += [self._claim_one(plan, places) for plan in singles]
        return [name for names in await asyncio.gather(*claims) for name in names]

    async def reserve(self, batches: Sequence[Batch], places: Places) -> list[str]:
        """Like `claim`, for batches that fall due in one instant to come."""
        holders = [self._claims.new_holder() for _ in batches]
        with self._claims.in_flight(holders):
            stamps = map(partial(self._reserve_batch, places), batches, holders)
            calls = [call for won in await asyncio.gather(*stamps) for call in won]
            lost = _not_among([job for batch in batches for job in batch.jobs], calls)
            if calls:
                steps = [batch.moves[0].step for batch in batches]
                due, overdue = steps[0].arrives_at, min(map(_overdue_at, steps))
                lost += await self._reservations.start_when_due(calls, places, due, overdue)
        return lost

    async def _claim_one(self, plan: Plan, places: Places) -> list[str]:
        (job, move), won = plan, False
        with self._failure_is_a_loss(), places.split(1) as place:
            async with self._under_way:
                if not self._admission.takes_work():
                    return [job.name]
                if isinstance(move, ClaimSlot):
                    write = partial(self._locks.claim_slot, move)
                    won = await self._claims.claim_lock(job, place, write) is not None
                else:
                    place.give_back()
                    won = await self._claims.line_up(self._locks.line_up_for_slot(move))
        if won:
            self.pulse.succeeded()
        return [] if won else [job.name]

    async def _claim_batch(self, batch: Batch, places: Places) -> list[str]:
        with places.split(len(batch.jobs)) as ours:
            write = partial(self._locks.claim_slots, batch.moves)
            calls = await self._stamp(batch, self._claims.new_holder(), write)
            self._runner.start(calls, ours)
        return _not_among(batch.jobs, calls)

    async def _reserve_batch(self, places: Places, batch: Batch, holder: Holder) -> list[Call]:
        write = partial(self._locks.reserve, Reserve(batch.moves))
        calls = await self._stamp(batch, holder, write, reserved=True)
        places.give_back(len(batch.jobs) - len(calls))
        return calls

    async def _stamp(
        self,
        batch: Batch,
        holder: Holder,
        write: Callable[[Holder], Awaitable[dict[str, int]]],
        *,
        reserved: bool = False,
    ) -> list[Call]:
        versions: dict[str, int] = {}
        with self._failure_is_a_loss():
            async with self._under_way:
                if self._admission.takes_work_under(holder.lease):
                    versions = await self._claims.send(holder, batch.jobs, write(holder))
        if versions:
            self.pulse.succeeded()
        # Reading the locks back would take as long as claiming them.
        step = batch.moves[0].step
        claim = partial(
            Claim,
            slot=step.slot,
            attempt=step.attempt,
            claimed_at=max(self._clock.date(), step.arrives_at),
            token=holder.token,
            lease=holder.lease,
            node=holder.node,
            reserved=reserved,
            owes=step.records,
        )

        def call(job: Job, fence: int) -> Call:
            first_run = run_id(slot_work(job.name, step.slot), step.attempt.number)
            return Call(job, [claim(job.name, job.spec, first_run, fence=fence)])

        return [call(job, versions[job.name]) for job in batch.jobs if job.name in versions]

    @contextmanager
    def _failure_is_a_loss(self) -> Iterator[None]:
        """The slot is looked at again, and the audit finds a claim that has landed after all."""
        try:
            yield
        except StoreError as error:
            self.pulse.failed(error)
            self._log.trouble(error)


def _overdue_at(step: SlotStep) -> float:
    following = step.next_slot.timestamp() if step.next_slot else None
    return step.arrives_at.timestamp() + on_time_for(step.slot.timestamp(), following)


def _not_among(jobs: Sequence[Job], calls: Sequence[Call]) -> list[str]:
    won = {call.job.name for call in calls}
    return [job.name for job in jobs if job.name not in won]
