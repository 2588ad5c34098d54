"""Moves on whatever waits for a lock or holds one without an owner.

That is retries, runs in line for a shared `lock`, fan-outs, and tasks that need their job's lock.
"""

import time

from cronce.config.job import Job
from cronce.node import fanout
from cronce.node.audit import Audit
from cronce.node.settler import Ended, Settler
from cronce.node.state import LONGEST_POLL, NodeState
from cronce.node.turns import Waits
from cronce.store.claims import Claim
from cronce.store.connection import Doc, Session
from cronce.store.doorbell import News
from cronce.text import utc

_LOOK_AHEAD = LONGEST_POLL + 1
_TIDY_EVERY = 10.0
_CARRIED = ("payload", "parent", "parent_run_id", "node", "group", "list", "redo", "size", "total")


class Waiting:
    def __init__(self, node: NodeState, settler: Settler, audit: Audit) -> None:
        self._node, self._settler, self._audit = node, settler, audit
        self._waits = Waits(node, node.signals.waiting)
        self.starved = False
        """Something was ours to start, but there was no room."""
        self._starving = False
        self._tidied_at = time.monotonic()

    async def move_on(self) -> None:
        node = self._node
        if not node.ready:
            return
        await self._settler.wait_for_quiet()
        self._waits.new_round()
        self._starving = False
        if await node.store.groups.promote(node.clock.date()):
            node.ring(News.QUEUES)
            node.signals.waiting.wake()  # There may be more.
        async with node.store.in_order() as session:
            await self._waiting_locks(session)
            await self._pending_tasks(session)
        # Cleared only now, or a busy queue would take each free place before we got to it.
        if self.starved and not self._starving:
            node.signals.queue.wake()
        self.starved = self._starving
        if time.monotonic() - self._tidied_at > _TIDY_EVERY:
            self._tidied_at = time.monotonic()
            await fanout.discard_strays(node)

    async def _waiting_locks(self, session: Session) -> None:
        node, now = self._node, self._node.clock.date()
        locks = await node.store.locks.waiting(utc(now.timestamp() + _LOOK_AHEAD), session)
        taken = (
            await node.store.locks.shared_locks_held() if any(k["spec"].get("lock") for k in locks) else set()
        )
        ended: list[Ended] = []
        for lock in locks:
            if lock["waits_for"] == "items":
                ended += filter(None, [await fanout.advance(node, lock, session)])
            elif "cancel" in lock:
                ending = {"state": "cancelled", "reason": lock["cancel"], "finished_at": now}
                ended.append((Claim.of_lock(lock), ending))
            elif lock["ready_at"] > now:
                node.signals.waiting.wake((lock["ready_at"] - now).total_seconds())
            elif not lock["paused"] and (shared := lock["spec"].get("lock")) not in taken:
                if shared and node.members.able(lock["definition"]):
                    taken.add(shared)  # It is first in line, whichever node starts it.
                if (job := node.runnable(lock)) and self._may_start(job, lock, lock["run"]):
                    holder = node.holder()
                    await self._audit.claim_lock(job, holder, node.store.locks.claim_waiting(lock, holder))
        if ended:
            await self._settler.settle(ended)

    async def _pending_tasks(self, session: Session) -> None:
        node, store = self._node, self._node.store
        node.awaited = set(await store.tasks.jobs_with("pending"))
        names = [name for name in node.awaited if name in node.config.jobs]
        # The lock is read before the task. A task ends before its lock is released, so one that is still
        # pending then has not run, unless the lock changes again, which the claim would notice.
        for lock in await store.locks.read(names, session=session):
            if lock["status"] != "idle" or lock["paused"] or not (job := node.runnable(lock)):
                continue
            for task in await store.tasks.oldest("pending", job.name, 1, session):
                if self._may_start(job, lock, task):
                    run = await self._run_of(job, task, session)
                    holder = None if job.keys.lock else node.holder()
                    claim = store.locks.claim_for_task(lock, task["slot"], run, holder)
                    await self._audit.claim_lock(job, holder, claim)

    def _may_start(self, job: Job, lock: Doc, work: Doc) -> bool:
        if not self._waits.our_turn(job, lock, work.get("node")):
            return False
        if not self._node.room:
            self.starved = self._starving = True
        return self._node.room > 0

    async def _run_of(self, job: Job, task: Doc, session: Session) -> Doc:
        work = task.get("work") or task["_id"]
        # Numbered only now: while the lock is unchanged, no other attempt can be under way.
        attempt = max(task["attempt"], await self._node.store.runs.last_attempt(work, session)) + 1
        run = {"kind": task["kind"], "task": task["_id"], "work": work, "attempt": attempt}
        if job.keys.for_each or "list" in task or "redo" in task:
            run["fans_out"] = True
        return run | {key: task[key] for key in _CARRIED if key in task}
