"""Claiming queue messages and fan-out items: many in one write, oldest first."""

import asyncio
import time
from collections.abc import Callable
from itertools import islice

from cronce.config.job import Job
from cronce.node.audit import Audit
from cronce.node.runner import Call, Runner
from cronce.node.settler import Settler
from cronce.node.state import NodeState
from cronce.node.turns import Order, patience
from cronce.store.claims import Claim, Holder
from cronce.store.connection import Doc
from cronce.store.doorbell import News

_MOST_UNSETTLED = 1000
_WIDEST_WINDOW = 4
_CROWD = 16
_TO_GATHER = 0.15
_LIST_KEEPS_FOR = 0.5
_POLL_WITHOUT_DOORBELL = 0.25


class Queue:
    def __init__(
        self,
        node: NodeState,
        runner: Runner,
        settler: Settler,
        audit: Audit,
        others_starve: Callable[[], bool],
    ) -> None:
        self._node, self._runner, self._settler, self._audit = node, runner, settler, audit
        self._others_starve = others_starve
        self._round = 0
        self._listed: list[str] = []
        self._listed_at = self._listed_until = 0.0
        self._sighted: dict[str, dict[str, float]] = {}
        """By job: since when we have seen each task lie that is another node's."""
        self.wants_room = False

    async def drain(self) -> None:
        node = self._node
        if not node.hears_doorbell:
            node.signals.queue.wake(_POLL_WITHOUT_DOORBELL)
            node.signals.waiting.wake(_POLL_WITHOUT_DOORBELL)
        self.wants_room = True
        # Slots have a time to keep, so they get free places first.
        if (
            not node.takes_work
            or not node.room
            or self._others_starve()
            or self._settler.backlog > _MOST_UNSETTLED
        ):
            return
        names = [name for name in await self._jobs_with_work() if name in node.config.jobs]
        locks = await node.store.jobs.read(names, ("paused", "definition"))
        jobs = [job for lock in locks if not lock["paused"] and (job := node.runnable(lock))]
        self.wants_room = bool(jobs)
        self._round += 1
        self._sighted = {job.name: self._sighted.get(job.name, {}) for job in jobs}
        for number in range(len(jobs)):
            if share := -(-node.room // (len(jobs) - number)):
                await self._take(jobs[(number + self._round) % len(jobs)], share)

    async def _jobs_with_work(self) -> list[str]:
        """Under load the answer holds for a moment, since MongoDB reads past every task just finished."""
        if time.monotonic() >= self._listed_until:
            self._listed, self._listed_at = await self._node.store.tasks.jobs_with("ready"), time.monotonic()
        else:
            self._node.signals.queue.wake(self._listed_until - time.monotonic())
        return self._listed

    async def _take(self, job: Job, places: int) -> None:
        node, seats = self._node, []
        if limit := job.keys.max_parallel:
            taken = await node.store.tasks.seats_taken(job.name)
            free = (seat for seat in range(limit) if seat not in taken)
            seats = list(islice(free, max(0, min(places, limit - len(taken)))))
            if not (places := len(seats)):
                return
        wanted = min(places * job.keys.batch, max(node.config.cluster.claim_batch, job.keys.batch))
        batches = _in_batches(await self._choose(job, wanted), job.keys.batch)[: min(places, node.room)]
        if not batches or not node.takes_work:
            return
        node.running += len(batches)
        calls: list[Call] = []
        try:
            holder = node.holder()
            calls = await self._audit.claiming(holder, (), self._claim(job, batches, seats, holder))
        finally:
            node.free(len(batches) - len(calls))
        self._runner.start(calls)
        node.signals.queue.wake(0 if calls else 0.01)
        if len(calls) > _CROWD:
            self._listed_until = self._listed_at + _LIST_KEEPS_FOR
        if _CROWD < len(calls) < min(places, wanted):
            # They come no faster than we take them, and large claims are cheaper.
            await asyncio.sleep(_TO_GATHER)

    async def _choose(self, job: Job, wanted: int) -> list[Doc]:
        """The tasks whose turn is ours, then those that their own node has left lying."""
        node, keys = self._node, job.keys
        position, nodes = Order(node).place(job)
        if keys.batch > 1:
            position, nodes = 0, 1  # Sharing them out would only make the batches smaller.
        window = wanted * (1 if keys.max_parallel else min(nodes, _WIDEST_WINDOW))
        needs_lock = bool(keys.lock or keys.for_each)
        candidates = await node.store.tasks.candidates(
            job.name, window, in_detail=needs_lock or keys.batch > 1
        )
        now, wait = node.clock.now(), patience(node)
        crowded = len(candidates) > _CROWD and not keys.max_parallel
        ours, left_lying, for_the_lock = [], [], []
        sighted: dict[str, float] = {}
        earlier, self._sighted[job.name] = self._sighted[job.name], sighted
        for task in candidates:
            age = now - task["ready_at"].timestamp()
            if age < 0:
                node.signals.queue.wake(-age)
                break
            if needs_lock and task["kind"] == "message":
                for_the_lock.append(task["_id"])
            elif (task["turn"] - position) % nodes == 0:
                ours.append(task)
            else:
                # In a backlog all are old, and nodes that went by age would fight over the same ones.
                if crowded:
                    age = now - sighted.setdefault(task["_id"], earlier.get(task["_id"], now))
                if age >= wait:
                    left_lying.append(task)
                else:
                    node.signals.queue.wake(wait - age)
        if for_the_lock:
            await node.store.tasks.send_to_lock(for_the_lock)
            node.ring(News.WAITING)
        return (ours + left_lying)[:wanted]

    async def _claim(
        self, job: Job, batches: list[list[str]], seats: list[int], holder: Holder
    ) -> list[Call]:
        tasks, now = self._node.store.tasks, self._node.clock.date()
        won: dict[str, Doc] = {}
        rest = [one for batch in batches for one in batch]
        if seats:
            # The first task of each call takes the seat, and the rest of its batch rides along.
            won = await tasks.claim([batch[0] for batch in batches], holder, now, seats)
            rest = [one for batch in batches if batch[0] in won for one in batch[1:]]
        if rest:
            won |= await tasks.claim(rest, holder, now)
        await self._add_inherited(list(won.values()))
        calls = (
            Call(job, [Claim.of_task(won[one], job.spec) for one in batch if one in won]) for batch in batches
        )
        return [call for call in calls if call.claims]

    async def _add_inherited(self, tasks: list[Doc]) -> None:
        """An item is told its run's payload and parent, which are stored once."""
        sources = {task["source"] for task in tasks if "source" in task}
        for source in sources:
            origin = await self._node.store.tasks.get(source) or {}
            inherited: Doc = {key: origin[key] for key in ("payload", "parent") if key in origin}
            for task in tasks:
                if task.get("source") == source:
                    task.update(inherited)


def _in_batches(tasks: list[Doc], size: int) -> list[list[str]]:
    """Only messages share a call, and only until one has been in a call that failed."""
    batches: list[list[str]] = []
    filling: list[str] = []
    for task in tasks:
        if size == 1 or task["kind"] != "message" or task.get("solo"):
            batches.append([task["_id"]])
            continue
        if len(filling) in (0, size):
            batches.append(filling := [])
        filling.append(task["_id"])
    return batches
