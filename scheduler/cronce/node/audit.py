"""Compares what MongoDB says this node holds with what it runs: lost replies, late claims, cancels."""

import time
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from cronce.config.job import Job
from cronce.node.reservations import reopen_unstarted
from cronce.node.runner import Call, Runner
from cronce.node.settler import Settler
from cronce.node.state import NodeState
from cronce.store.claims import Claim, Holder
from cronce.store.connection import Doc
from cronce.store.doorbell import News
from cronce.store.locks import is_reserved

T = TypeVar("T")

_MOST_IN_DOUBT = 2000


class Audit:
    def __init__(self, node: NodeState, runner: Runner, settler: Settler) -> None:
        self._node, self._runner, self._settler = node, runner, settler
        self._under_way: list[Holder] = []
        self._in_doubt: dict[Holder, dict[str, Job]] = {}
        """Claims that got no answer, with the jobs not yet started for them. They may land at any time."""

    @contextmanager
    def attending(self, holders: Sequence[Holder]) -> Iterator[None]:
        """Meanwhile, what these claims hold is no stray."""
        self._under_way += holders
        try:
            yield
        finally:
            for holder in holders:
                self._under_way.remove(holder)

    async def claiming(self, holder: Holder | None, jobs: Iterable[Job], claim: Awaitable[T]) -> T:
        sent = time.monotonic()
        try:
            with self.attending([holder] if holder else []):
                won = await claim
        except Exception:
            if holder:
                self._in_doubt[holder] = {job.name: job for job in jobs}
                if len(self._in_doubt) > _MOST_IN_DOUBT:
                    del self._in_doubt[next(iter(self._in_doubt))]
                self._node.signals.audit.wake()
            raise
        self._node.pace.note(time.monotonic() - sent, time.monotonic())
        return won

    async def claim_lock(self, job: Job, holder: Holder | None, claim: Awaitable[Doc | None]) -> bool:
        """Await one claim, with a place set aside, and start the run if it wins.

        With no holder, winning only puts the run in line for a shared lock.
        """
        node, places = self._node, 1 if holder else 0
        node.running += places
        try:
            lock = await self.claiming(holder, [job], claim)
            if lock and holder:
                self._runner.start([Call(job, [Claim.of_lock(lock)])])
                places = 0
            elif lock:
                node.signals.waiting.wake()
            return lock is not None
        finally:
            node.free(places)

    async def check(self) -> None:
        node, lease = self._node, self._node.lease
        # What an earlier lease holds is recovery's business.
        self._in_doubt = {holder: jobs for holder, jobs in self._in_doubt.items() if holder.lease == lease}
        if lease is None or not (self._in_doubt or self._runner.calls):
            return
        doubted = {holder.token: jobs for holder, jobs in self._in_doubt.items()}
        locks = await node.store.locks.needing_attention(lease, list(doubted))
        # A reservation in doubt is not started, since its slot may be yet to come.
        reserved = [lock for lock in locks if lock["token"] in doubted and is_reserved(lock)]
        for lock in reserved:
            doubted[lock["token"]].pop(lock["_id"], None)
        for lock in locks:
            claim = Claim.of_lock(lock)
            if node.connected and (job := doubted.get(claim.token, {}).pop(claim.job, None)):
                node.running += 1
                self._runner.start([Call(job, [claim])])
            if claim.cancel:
                self._runner.cancel(claim.run_id, claim.cancel)
        await reopen_unstarted(node, reserved)
        tasks = await node.store.tasks.needing_attention(lease, list(doubted))
        for task in tasks:
            if "cancel" in task:
                self._runner.cancel(Claim.of_task(task, {}).run_id, task["cancel"])
        if unstarted := [task for task in tasks if task["token"] in doubted]:
            await node.store.tasks.hand_back(unstarted)
            node.ring(News.QUEUES)

    async def write_off_strays(self) -> None:
        """The safety net: a lock that this node holds and knows nothing of would stay held while it lives.

        One that was released since the read looks the same, but winding a run up twice changes nothing.
        """
        node = self._node
        if node.lease is None:
            return
        await self._settler.wait_for_quiet()
        held = await node.store.locks.held_by([node.lease])
        known = self._runner.calls.keys() | self._settler.unsettled()
        under_way = {holder.token for holder in self._under_way}
        doubted = {holder.token: jobs for holder, jobs in self._in_doubt.items()}
        unknown = [
            lock
            for lock in held
            if Claim.of_lock(lock).run_id not in known
            and lock["token"] not in under_way
            and lock["_id"] not in doubted.get(lock["token"], ())
        ]
        ending = {"state": "lost", "finished_at": node.clock.date(), "reason": "its node lost track of it"}
        if strays := await reopen_unstarted(node, unknown):
            await self._settler.settle([(Claim.of_lock(lock), ending) for lock in strays])
