"""Claiming slots: one `findAndModify` each, or in batches for a burst."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from cronce.config.job import Job
from cronce.node.audit import Audit
from cronce.node.passed import date
from cronce.node.runner import Call, Runner
from cronce.node.state import NodeState
from cronce.schedule.catchup import Run, SlotRules
from cronce.store.claims import Claim, slot_work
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

    async def claim(self, plans: Sequence[Plan]) -> list[str]:
        """Starts what it wins, and returns the names of the rest."""
        node, size = self._node, self._node.config.cluster.claim_batch
        # The places are set aside before anything else can count the room, and handed to each claim.
        node.running += len(plans)
        if len(plans) == 1:
            return await self._write(plans)
        singles: list[Plan] = []
        alike: dict[SlotStep, list[Plan]] = defaultdict(list)
        for plan in plans:
            (alike[plan.step] if len(plans) > BURST and not plan.job.keys.lock else singles).append(plan)
        batches = [some for same in alike.values() for some in chunks(same, size)]
        singles += [batch[0] for batch in batches if len(batch) == 1]
        writes = [batch for batch in batches if len(batch) > 1] + [[plan] for plan in singles]
        return [name for names in await asyncio.gather(*map(self._write, writes)) for name in names]

    async def _write(self, plans: Sequence[Plan]) -> list[str]:
        async with self._under_way:
            if not self._node.takes_work:
                self._node.free(len(plans))
                return [plan.job.name for plan in plans]
            return await (self._claim_batch(plans) if len(plans) > 1 else self._claim_one(plans[0]))

    async def _claim_one(self, plan: Plan) -> list[str]:
        node, (job, lock, step) = self._node, plan
        node.running -= 1  # `claim_lock` sets its own place aside.
        holder = None if job.keys.lock else node.holder()
        try:
            won = await self._audit.claim_lock(job, holder, node.store.locks.claim_slot(lock, step, holder))
        except StoreError as error:
            node.log.trouble(error)
            won = False
        return [] if won else [job.name]

    async def _claim_batch(self, plans: Sequence[Plan]) -> list[str]:
        node, step, holder = self._node, plans[0].step, self._node.holder()
        versions: dict[str, int] = {}
        try:
            claim = node.store.locks.claim_slots([plan.lock for plan in plans], step, holder)
            versions = await self._audit.claiming(holder, (plan.job for plan in plans), claim)
        except StoreError as error:
            node.log.trouble(error)
        finally:
            node.free(len(plans) - len(versions))
        shared = (node.clock.date(), holder.token, holder.lease, holder.node, step.run)
        self._runner.start(
            [
                Call(
                    job,
                    [
                        Claim(
                            job.name,
                            job.spec,
                            f"{slot_work(job.name, step.slot)}.1",
                            step.slot,
                            fence,
                            *shared,
                        )
                    ],
                )
                for job, _, _ in plans
                if (fence := versions.get(job.name))
            ]
        )
        return [plan.job.name for plan in plans if plan.job.name not in versions]
