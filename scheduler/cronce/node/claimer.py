"""Claiming slots: one `findAndModify` each, or in batches for a burst."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cronce.config.job import Job
from cronce.node import reservations
from cronce.node.audit import Audit
from cronce.node.passed import date
from cronce.node.runner import Call, Runner
from cronce.node.state import NodeState
from cronce.schedule.catchup import OVERDUE_AFTER, Run, SlotRules
from cronce.store.claims import Claim, Holder, slot_work
from cronce.store.connection import Doc, StoreError, chunks
from cronce.store.locks import SlotStep
from cronce.text import utc

BURST = 16
# Well under the driver's pool of 100, so that the heartbeat never queues behind a burst.
_MOST_AT_ONCE = 32


class Plan(NamedTuple):
    job: Job
    lock: Doc
    step: SlotStep

    @classmethod
    def of(cls, job: Job, lock: Doc, run: Run) -> "Plan":
        return cls(job, lock, _step(job.rules, run, job.keys.for_each is not None))


@lru_cache(maxsize=256)
def _step(rules: SlotRules, run: Run, fans_out: bool) -> SlotStep:
    following = date(rules.schedule.next_after(run.slot))
    return SlotStep(utc(run.slot), following, utc(run.slot + rules.delay), run.behind, fans_out)


class SlotClaimer:
    def __init__(self, node: NodeState, runner: Runner, audit: Audit) -> None:
        self._node, self._runner, self._audit = node, runner, audit
        self._under_way = asyncio.Semaphore(_MOST_AT_ONCE)

    def split(self, plans: Sequence[Plan]) -> tuple[list[Sequence[Plan]], list[Plan]]:
        """The batches, and the plans to claim one by one."""
        singles: list[Plan] = []
        alike: dict[SlotStep, list[Plan]] = defaultdict(list)
        for plan in plans:
            (alike[plan.step] if len(plans) > BURST and not plan.job.keys.lock else singles).append(plan)
        size = self._node.config.cluster.claim_batch
        batches = [some for same in alike.values() for some in chunks(same, size)]
        singles += [batch[0] for batch in batches if len(batch) == 1]
        return [batch for batch in batches if len(batch) > 1], singles

    async def claim(self, plans: Sequence[Plan]) -> list[str]:
        """Starts what it wins, and returns the names of the rest."""
        # The places are set aside before anything else can count the room, and handed to each claim.
        self._node.running += len(plans)
        if len(plans) == 1:
            return await self._claim_one(plans[0])
        batches, singles = self.split(plans)
        claims = [*map(self._claim_batch, batches), *map(self._claim_one, singles)]
        return [name for names in await asyncio.gather(*claims) for name in names]

    async def reserve(self, batches: Sequence[Sequence[Plan]]) -> list[str]:
        """Like `claim`, for batches that fall due in one instant to come, and have places set aside."""
        node, plans = self._node, [plan for batch in batches for plan in batch]
        holders = [node.holder() for _ in batches]
        with self._audit.attending(holders):
            writes = (self._stamp(*pair, ahead=True) for pair in zip(batches, holders, strict=True))
            calls = [call for won in await asyncio.gather(*writes) for call in won]
            lost = _not_among(plans, calls)
            if calls:
                due, overdue = plans[0].step.arrives_at, min(_overdue_at(batch[0].step) for batch in batches)
                lost += await reservations.start_when_due(node, self._runner, calls, due, overdue)
        return lost

    async def _claim_one(self, plan: Plan) -> list[str]:
        node, (job, lock, step) = self._node, plan
        async with self._under_way:
            if not node.takes_work:
                node.free(1)
                return [job.name]
            node.running -= 1  # `claim_lock` sets its own place aside.
            holder = None if job.keys.lock else node.holder()
            try:
                won = await self._audit.claim_lock(
                    job, holder, node.store.locks.claim_slot(lock, step, holder)
                )
            except StoreError as error:
                node.log.trouble(error)
                won = False
        return [] if won else [job.name]

    async def _claim_batch(self, plans: Sequence[Plan]) -> list[str]:
        calls = await self._stamp(plans, self._node.holder(), ahead=False)
        self._runner.start(calls)
        return _not_among(plans, calls)

    async def _stamp(self, plans: Sequence[Plan], holder: Holder, *, ahead: bool) -> list[Call]:
        node, step = self._node, plans[0].step
        versions: dict[str, int] = {}
        try:
            async with self._under_way:
                if node.takes_work and node.lease == holder.lease:
                    claim = node.store.locks.claim_slots(
                        [plan.lock for plan in plans], step, holder, ahead=ahead
                    )
                    versions = await self._audit.claiming(holder, (plan.job for plan in plans), claim)
        except StoreError as error:
            node.log.trouble(error)
        finally:
            node.free(len(plans) - len(versions))
        shared = (max(node.clock.date(), step.arrives_at), holder.token, holder.lease, holder.node, step.run)

        def call(job: Job, fence: int) -> Call:
            run_id = f"{slot_work(job.name, step.slot)}.1"
            return Call(job, [Claim(job.name, job.spec, run_id, step.slot, fence, *shared)])

        return [call(job, versions[job.name]) for job, _, _ in plans if job.name in versions]


def _overdue_at(step: SlotStep) -> float:
    gap = (step.following - step.slot).total_seconds() if step.following else OVERDUE_AFTER
    return step.arrives_at.timestamp() + min(gap, OVERDUE_AFTER)


def _not_among(plans: Sequence[Plan], calls: Sequence[Call]) -> list[str]:
    won = {call.job.name for call in calls}
    return [plan.job.name for plan in plans if plan.job.name not in won]
