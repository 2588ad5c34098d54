"""The path of a slot: read the lock, decide, wait for this node's turn, claim.

The timer only makes this prompt. `look` works from the stored cursor alone, so it also serves for
catching up, and a firing that comes late, twice or never does no harm.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from cronce.config.job import Job
from cronce.node import passed
from cronce.node.claimer import BURST, Plan, SlotClaimer
from cronce.node.routines import Signal
from cronce.node.runner import Runner
from cronce.node.settler import Settler
from cronce.node.state import NodeState
from cronce.node.turns import LAST, Order
from cronce.schedule import turns
from cronce.schedule.catchup import NEVER, LockState, Pass, Replace, Run, decide
from cronce.store.claims import Claim
from cronce.store.connection import Doc, StoreError
from cronce.store.locks import Passing
from cronce.text import utc

_PLAN_KEEPS_FOR = 0.5
_TIMES = ("locked_at", "ended_at", "guard_until", "paused_at", "resumed_at")
_REPLACED = "replaced by the next slot"


class _PassedOver(NamedTuple):
    job: Job
    passing: Passing
    passes: list[Pass]
    following: Run | Replace | None
    """What is to be done about the next slot."""


def lock_state(lock: Doc) -> LockState:
    locked, ended, guard, paused, resumed = [
        t.timestamp() if (t := lock.get(key)) else NEVER for key in _TIMES
    ]
    next_slot, busy = int(lock["next_slot"].timestamp()), lock["status"] != "idle"
    return LockState(
        next_slot, busy, lock.get("behind", False), locked, ended, guard, lock["paused"], paused, resumed
    )


class Slots:
    def __init__(self, node: NodeState, runner: Runner, settler: Settler, claimer: SlotClaimer) -> None:
        self._node, self._runner, self._settler, self._claimer = node, runner, settler, claimer
        self.signal = Signal()
        self._again: set[str] = set()
        """Jobs that owe a slot about which nothing could be done yet."""
        self._starved: dict[str, None] = {}
        """Jobs that this node would have started, had it had room. Oldest first."""
        self._writing: set[str] = set()
        """Jobs whose cursor this node is moving. A second write would only contend with the first."""

    @property
    def starved(self) -> bool:
        return bool(self._starved) and self._node.takes_work

    async def fire(self, instant: float, jobs: Sequence[Job]) -> None:
        """Called a little before the instant, so that only the claim is left to do when it comes."""
        node = self._node
        if not node.ready:
            return
        unclear = {job.name for job in jobs}
        try:
            locks = await node.store.locks.read(list(unclear))
        except StoreError:
            locks = []
        order, step, ours, others = Order(node), node.turn_step(), [], defaultdict(list)
        for lock in locks:
            if (job := node.runnable(lock)) and lock["next_slot"] and job.name not in self._writing:
                run = decide(job.rules, lock_state(lock), instant)
                if isinstance(run, Run) and run.slot + job.rules.delay == instant:
                    unclear.discard(job.name)
                    if rank := order.rank(job, lock["version"]):
                        others[turns.wait(rank, len(jobs), step)].append(job.name)
                    else:
                        ours.append(Plan.of(job, lock, run))
                elif lock["next_slot"].timestamp() + job.rules.delay > instant:  # It has been reserved.
                    unclear.discard(job.name)
                    others[turns.wait(1, len(jobs), step)].append(job.name)
        del locks
        for wait, names in others.items():
            node.routines.spawn(self._look_later(instant + wait, names, instant))
        if len(ours) > BURST and node.clock.now() < instant:
            batches, singles = self._claimer.split(ours[: node.room])
            if batches:
                ours = singles + ours[node.room :]
                node.running += sum(map(len, batches))
                node.routines.spawn(self._reserve(batches, instant))
        quiet = turns.quiet_time(len(jobs), sum(bool(job.keys.command) for job in jobs))
        await node.clock.sleep_until(instant, sharp=bool(ours))
        if len(jobs) > BURST:
            self._settler.hold_until(instant + quiet)
        if unclear:
            node.routines.spawn(self.look(list(unclear)))
        if node.takes_work and node.clock.now() - instant < _PLAN_KEEPS_FOR:
            await self._claim(ours)
        else:
            await self.look([plan.job.name for plan in ours])

    async def look(self, names: Sequence[str] | None, waited_for: float = NEVER) -> None:
        """Deal with the slots that these jobs owe, or all jobs.

        For slots that arrived by `waited_for`, the nodes ahead of this one have had their turn.
        """
        node = self._node
        if not node.ready or names == []:
            return
        try:
            now = node.clock.now()
            await self._deal_with(await node.store.locks.read(names, due_by=utc(now)), now, waited_for)
        except StoreError as error:
            node.log.trouble(error)
            node.signals.sweep.wake(0.5)

    async def sweep(self) -> None:
        await self.look(None)

    async def look_again(self) -> None:
        names, self._again = self._again, set()
        await self.look([name for name in names if name not in self._starved])

    async def feed_starved(self) -> None:
        node = self._node
        while self.starved and node.room:
            names = list(islice(self._starved, node.room))
            for name in names:
                del self._starved[name]
            await self.look(names, waited_for=node.clock.now())

    def released(self, claims: list[Claim]) -> None:
        """Slots may have arrived while these held their locks."""
        node, names = self._node, []
        now = node.clock.now()
        for claim in claims:
            if job := node.config.jobs.get(claim.job):
                following = job.rules.schedule.next_after(claim.slot.timestamp())
                if claim.task or (following and following + job.rules.delay <= now):
                    names.append(job.name)
        if names:
            node.routines.spawn(self.look(names))

    async def _look_later(self, instant: float, names: list[str], waited_for: float) -> None:
        await self._node.clock.sleep_until(instant)
        await self.look(names, waited_for)

    async def _deal_with(self, locks: list[Doc], now: float, waited_for: float) -> None:
        node = self._node
        order, step, plans, later = Order(node), node.turn_step(), [], defaultdict(list)
        passings: list[_PassedOver] = []
        for lock in locks:
            job = node.config.jobs.get(lock["_id"])
            if job is None:
                continue
            if job.definition != lock["definition"]:
                if not node.members.knowing(lock["definition"]):
                    node.signals.definitions.wake()  # Its author came and went unseen, or wrote late.
                continue
            state = lock_state(lock)
            arrived = state.next_slot + job.rules.delay
            if arrived > now:
                continue
            # Only the owner knows whether a run is still going, or has ended and awaits its release.
            running = lock["status"] == "running"
            ours = running and lock["lease"] == node.lease and self._runner.is_running(lock)
            may_decide = job.name not in self._writing and (
                ours or not running or self._replaces_for_owner(job, lock)
            )
            decision = decide(job.rules, state, now) if may_decide else None
            runnable = node.runnable(lock) is not None
            if decision is None:
                self._again.add(job.name)
            elif isinstance(decision, Replace):
                self._again.add(job.name)
                if await node.store.locks.request_cancel(lock, _REPLACED):
                    node.signals.audit.wake()
                    node.signals.waiting.wake()
            elif isinstance(decision, Run) and not runnable:
                continue
            elif (
                not ours
                and arrived > waited_for
                and (rank := order.rank(job, lock["version"]) if runnable else LAST)
            ):
                later[turns.wait(rank, len(locks), step)].append(job.name)
            elif isinstance(decision, Run):
                plans.append(Plan.of(job, lock, decision))
            else:
                passings.append(_plan_passing(job, lock, state, now))
        for wait, names in later.items():
            node.routines.spawn(self._look_later(now + wait, names, now))
        if passings:
            await asyncio.gather(self._claim(plans), self._pass_over(passings, now))
        else:
            await self._claim(plans)

    async def _pass_over(self, passings: list[_PassedOver], decided_at: float) -> None:
        node, names = self._node, [each.job.name for each in passings]
        with self._moving(names):
            moved = await node.store.locks.pass_over([each.passing for each in passings])
        if not moved:  # Another node was quicker, and does the rest.
            return self._again.update(names)
        for each in passings[:BURST]:
            passed.log_passes(node, each.job.name, each.passes)
        plans, rest = [], []
        for job, passing, _, following in passings:
            # Deciding anew would find another slot missed, for ever, if writes take longer than the interval.
            if isinstance(following, Run) and job.rules.catchup != "none" and node.runnable(passing.lock):
                plans.append(Plan.of(job, passing.lock, following))
            else:
                rest.append(job.name)
        await self._claim(plans)
        await self.look(rest, decided_at)
        await passed.copy_owed(node, names)

    def _replaces_for_owner(self, job: Job, lock: Doc) -> bool:
        """An owner with another definition leaves the slots alone, so its run would never be replaced."""
        members = self._node.members
        return job.rules.overlap == "replace" and any(
            lease["_id"] == lock["lease"] and job.definition not in members.catalog(lease).knows
            for lease in members.live
        )

    async def _claim(self, plans: list[Plan]) -> None:
        room = self._node.room
        self._starved.update((plan.job.name, None) for plan in plans[room:])
        with self._moving([plan.job.name for plan in plans[:room]]):
            lost = await self._claimer.claim(plans[:room])
        if lost:
            self._again.update(lost)
            self.signal.wake(0.05)

    async def _reserve(self, batches: list[Sequence[Plan]], instant: float) -> None:
        with self._moving([plan.job.name for batch in batches for plan in batch]):
            lost = await self._claimer.reserve(batches)
        await self._look_later(instant, lost, instant)

    @contextmanager
    def _moving(self, names: list[str]) -> Iterator[None]:
        self._writing.update(names)
        try:
            yield
        finally:
            self._writing.difference_update(names)


def _plan_passing(job: Job, lock: Doc, state: LockState, now: float) -> _PassedOver:
    schedule, passes = job.rules.schedule, []
    next_slot: int | None = state.next_slot
    step = decide(job.rules, state, now)
    while isinstance(step, Pass):
        passes.append(step)
        next_slot = schedule.next_after(step.span.last)
        step = decide(job.rules, state._replace(next_slot=next_slot), now) if next_slot else None
    passing = Passing(lock, passed.records_for(lock, schedule, passes), passed.date(next_slot))
    return _PassedOver(job, passing, passes, step)
