"""Publishing this node's jobs, and agreeing with the other nodes on whose definition wins."""

import time
from datetime import timedelta

from cronce.config.job import Config, Job, digest
from cronce.membership import Membership
from cronce.node import passed
from cronce.node.state import NodeState
from cronce.schedule.catchup import PAUSED, RESCHEDULED, Pass, reschedule
from cronce.schedule.slots import Schedule
from cronce.store.connection import Doc
from cronce.store.jobs import Adoption, Definition
from cronce.text import counted

_CATALOG_LIFE = timedelta(days=2)
_REFRESH_EVERY = 3600.0
_LONGEST_PATIENCE = 10.0
_FIELDS = ("definition", "seen")
_TO_ADOPT = (*_FIELDS, "spec.schedule", "next_slot", "cursor", "passed", "paused")


class Definitions:
    def __init__(self, node: NodeState) -> None:
        self._node = node
        self._listed: tuple[Config, str | None] | None = None
        self._listed_at = 0.0
        self._patient_until: float | None = None

    async def reconcile(self) -> None:
        node, config, lease = self._node, self._node.config, self._node.lease
        if lease is None:
            return
        if not self._listed or self._listed[0] is not config or self._listed[1] != lease or self._is_stale():
            await self._list(config)
            self._listed, self._listed_at = (config, lease), time.monotonic()
        # The lease must name our catalog first, or the others would undo what we publish.
        if node.published_catalog != node.catalog:
            return node.signals.heartbeat.wake()
        if not await self._publish(config):
            return node.signals.definitions.wake(0.1)
        if not node.ready and node.lease == lease:
            node.ready = True
            node.log.say("joined", f"joined with {counted(len(config.jobs), 'job')}", lease=lease)
            signals = node.signals
            for signal in (signals.timer, signals.heartbeat, signals.recovery, signals.sweep):
                signal.wake()
            node.ring()

    def _is_stale(self) -> bool:
        return time.monotonic() - self._listed_at > _REFRESH_EVERY

    async def _list(self, config: Config) -> None:
        node = self._node
        knows = sorted(job.definition for job in config.jobs.values())
        unable = sorted(
            job.definition for job in config.jobs.values() if not node.tags.issuperset(job.keys.run_on)
        )
        catalog = f"{digest(knows)}-{digest(unable)[:8]}"
        await node.store.leases.put_catalog(catalog, knows, unable, node.clock.date() + _CATALOG_LIFE)
        node.catalog = catalog

    async def _publish(self, config: Config) -> bool:
        """False if there is more to do."""
        node, store, jobs = self._node, self._node.store, config.jobs
        locks = await store.jobs.read(list(jobs), _FIELDS)
        if len(locks) < len(jobs):
            now, stored = node.clock.now(), {lock["_id"] for lock in locks}
            new = [job for name, job in jobs.items() if name not in stored]
            firsts = [(_definition(job), passed.date(job.rules.schedule.next_after(now))) for job in new]
            # Another node may create some of them first, with another definition.
            if not await store.jobs.create(firsts, node.clock.date()):
                return False
        disputed = [lock["_id"] for lock in locks if lock["definition"] != jobs[lock["_id"]].definition]
        if not disputed:
            self._patient_until = None
            return True
        # Locks first, so that the node which wrote a definition is among the members.
        async with store.in_order() as session:
            locks = await store.jobs.read(disputed, _TO_ADOPT, session)
            members = Membership()
            await members.update(store, await store.leases.all(session), session)
        ours = [(job, lock) for lock in locks if (job := jobs[lock["_id"]]).definition != lock["definition"]]
        unseen = [(job, lock) for job, lock in ours if job.definition not in lock["seen"]]
        winning = [(job, lock) for job, lock in ours if members.winner(lock["seen"]) == job.definition]
        if self._others_may_be_returning(bool(winning)):
            winning = [(job, lock) for job, lock in winning if _is_newer(job, lock)]
        adoptions = [self._adoption(job, lock) for job, lock in unseen + winning]
        adopted = await store.jobs.adopt(adoptions)
        if adopted:
            node.log.say(
                "defined", f"this node's definition now holds for {counted(adopted, 'job')}", count=adopted
            )
            node.signals.sweep.wake()
            node.ring()
        return adopted == len(adoptions)

    def _others_may_be_returning(self, would_take_over: bool) -> bool:
        """An outage ends every lease. The first node back must not take that for the end of a rollout."""
        node, now = self._node, time.monotonic()
        if not would_take_over:
            self._patient_until = None
            return False
        if self._patient_until is None:
            self._patient_until = node.troubled_at + min(node.config.cluster.lease, _LONGEST_PATIENCE)
        if now < self._patient_until:
            node.signals.definitions.wake(self._patient_until - now)
        return now < self._patient_until

    def _adoption(self, job: Job, lock: Doc) -> Adoption:
        old, new = Schedule.from_fields(lock["spec"]["schedule"]), job.rules.schedule
        if old == new:
            return Adoption(lock, _definition(job), lock["next_slot"], [])
        # The cursor may be a hair ahead of our reading of the clock, and must never move back.
        now = max(self._node.clock.now(), lock["cursor"].timestamp() if "cursor" in lock else 0)
        left, next_slot = reschedule(old, new, lock["next_slot"] and int(lock["next_slot"].timestamp()), now)
        why = ("skipped", PAUSED) if lock["paused"] else ("missed", RESCHEDULED)
        records = passed.records_for(lock, old, [Pass(left, *why)] if left else [])
        return Adoption(lock, _definition(job), passed.date(next_slot), records)


def _is_newer(job: Job, lock: Doc) -> bool:
    return lock["definition"] not in lock["seen"][lock["seen"].index(job.definition) :]


def _definition(job: Job) -> Definition:
    return Definition(job.name, job.definition, job.keys.description, job.spec)
