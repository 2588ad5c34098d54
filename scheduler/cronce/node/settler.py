"""Winding up attempts: history first, then what the outcome owes, and the release last.

Every step can be repeated, by any node, with the same result. So a crash between two writes loses
nothing: the claim is still held, and recovery starts again from the record that is stored.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from datetime import datetime

from cronce.node import followers, health, reports
from cronce.node.routines import Signal
from cronce.node.state import NodeState
from cronce.schedule import retries, turns
from cronce.schedule.slots import Schedule
from cronce.store.claims import Claim
from cronce.store.connection import Doc
from cronce.store.doorbell import News
from cronce.store.locks import Release
from cronce.store.tasks import Finish
from cronce.text import utc

Ended = tuple[Claim, Doc]
"""An attempt, and the fields that end its record."""

_AT_ONCE = 500
_CROWD = 16
# Times on locks and tasks are rounded up to this, so that runs which end together share a write.
_GRAIN = 0.05


class Settler:
    def __init__(self, node: NodeState) -> None:
        self._node = node
        self._queue: list[Ended] = []
        self._held_until = 0.0
        self.signal = Signal()
        self.on_released: Callable[[list[Claim]], None] = lambda claims: None

    @property
    def backlog(self) -> int:
        return len(self._queue)

    def unsettled(self) -> set[str]:
        """The ids of the runs that have ended here and are yet to be released."""
        return {claim.run_id for claim, _ in self._queue}

    def submit(self, claim: Claim, ending: Doc) -> None:
        self._queue.append((claim, ending))
        self.signal.wake()

    def hold_until(self, instant: float) -> None:
        """Let a burst start before its history competes for MongoDB."""
        self._held_until = max(self._held_until, instant)

    async def wait_for_quiet(self) -> None:
        await asyncio.sleep(min(self._held_until - self._node.clock.now(), 3))

    async def flush(self) -> None:
        while self._queue:
            await self.wait_for_quiet()
            some = self._queue[:_AT_ONCE]
            await self.settle(some, own=True)
            del self._queue[: len(some)]

    async def settle(self, attempts: Sequence[Ended], *, own: bool = False) -> None:
        node, store, expiry = self._node, self._node.store, self._node.expiry()
        stored = await store.runs.finish(
            [(claim, e if e["state"] == "running" else e | {"expires_at": expiry}) for claim, e in attempts]
        )
        releases: list[tuple[Claim, Release]] = []
        finishes: list[tuple[Claim, Finish]] = []
        finals: list[Ended] = []
        retrying: dict[Claim, float] = {}
        for claim, offered in attempts:
            ending = stored.get(claim.run_id, offered)
            state = ending["state"]
            if own and state == "lost" and offered["state"] not in ("lost", "running"):
                await store.runs.add_late_report(claim.run_id, offered)
            if state == "running":
                releases.append((claim, Release(state, claim.claimed_at)))
                continue
            ended = math.ceil(ending["finished_at"].timestamp() / _GRAIN) * _GRAIN
            if claim.fans_out:
                await self._tidy_items(claim, ending, expiry)
            if retry := _next_attempt(claim, ending):
                retrying[claim] = retry.delay
                retry_at = utc(ended + retry.delay if retry.delay else ended - _GRAIN)
                if claim.on_lock:
                    releases.append((claim, Release(state, utc(ended), retry_at=retry_at)))
                else:
                    finishes.append((claim, Finish(state, utc(ended), retry_at, retry.counts_as)))
                continue
            if claim.kind != "item":
                finals.append((claim, ending))
            if claim.task:
                kept = claim.kind in ("message", "item") and state in retries.FAILURES
                finishes.append((claim, Finish(state, utc(ended), expires_at=None if kept else expiry)))
                if "list" in claim.details:
                    await store.items.expire_list(claim.details["list"], expiry)
            if claim.on_lock:
                releases.append((claim, self._release(claim, state, ended)))

        followed = await followers.create(node, finals)
        await health.note(
            node, [health.Result(c.job, c.spec, c.run_id, e["state"], e["finished_at"]) for c, e in finals]
        )
        await self._note_messages(finals)
        await store.tasks.finish(finishes)
        await store.locks.release(releases)

        reports.ended(node, [(c, e) for c, e in attempts if own or c.run_id not in stored], retrying)
        self.on_released([claim for claim, _ in releases])
        if followed or any(claim in retrying or self._others_wait_for(claim) for claim, _ in releases):
            node.ring(News.WAITING)
        elif any(claim.kind == "item" or "group" in claim.details for claim, _ in finishes):
            # In a large fan-out, looking for its end after every write would cost more than the items.
            node.signals.waiting.wake(0.25 if sum(c.kind == "item" for c, _ in finishes) > _CROWD else 0)
        if finishes and not (own and node.takes_work):
            node.ring(News.QUEUES | News.WAITING)  # Whatever these held up is for the other nodes.
        elif any(not claim.on_lock for claim in retrying):
            node.ring(News.QUEUES)
        elif finishes or self.backlog > _AT_ONCE:
            node.signals.queue.wake()

    def _others_wait_for(self, held: Claim) -> bool:
        return bool(held.task or held.fans_out or held.spec.get("lock") or held.job in self._node.awaited)

    def _release(self, claim: Claim, state: str, ended: float) -> Release:
        if state == "lost":
            # Nobody knows when it died, so the slots since are owed a catch-up rather than skipped.
            return Release(state, claim.claimed_at)
        job, spec = self._node.config.jobs.get(claim.job), claim.spec
        if job and job.spec is spec:
            schedule, delay = job.rules.schedule, job.rules.delay
        else:
            schedule, delay = (
                Schedule.from_fields(spec["schedule"]),
                turns.jitter(claim.job, spec.get("jitter", 0)),
            )
        following = schedule.next_after(claim.slot.timestamp() - (delay if claim.task else 0))
        guard = retries.guard_until(spec.get("drift_guard"), ended, following and following + delay)
        return Release(state, utc(ended), utc(guard) if guard else None)

    async def _tidy_items(self, claim: Claim, ending: Doc, expiry: datetime) -> None:
        if "total" not in ending:
            await self._node.store.items.discard(claim.job, claim.run_id)
        elif ending.get("failed"):
            await self._node.store.items.expire_failed(claim.run_id, expiry)

    async def _note_messages(self, finals: Sequence[Ended]) -> None:
        latest: dict[str, Doc] = {}
        for claim, ending in finals:
            # Among messages that end together, a failure is the news.
            if not claim.on_lock and latest.get(claim.job, {}).get("state") not in retries.FAILURES:
                latest[claim.job] = ending
        for job, ending in latest.items():
            await self._node.store.jobs.note_message(job, ending["state"], ending["finished_at"])


def _next_attempt(claim: Claim, ending: Doc) -> retries.Retry | None:
    if "total" in ending or claim.cancel:  # A fan-out's items have had their own retries.
        return None
    return retries.next_attempt(
        claim.spec,
        ending["state"],
        claim.details,
        # Listing items has no side effects of the job's.
        reruns_if_lost=claim.kind in ("message", "item") or claim.fans_out,
        batched="batch" in ending,
    )
