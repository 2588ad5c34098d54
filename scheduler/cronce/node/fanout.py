"""Fan-out: storing the items, letting them go once sealed, and seeing that the set is whole."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

from cronce.config.job import Job
from cronce.errors import UsageError
from cronce.node.settler import Ended
from cronce.node.state import NodeState
from cronce.runners.listing import list_items
from cronce.store.claims import Claim
from cronce.store.connection import Doc, Session, StoreError, chunks
from cronce.store.doorbell import News
from cronce.store.tasks import Finish, Selection, new_task
from cronce.text import counted

T = TypeVar("T")
Stopped = Callable[[], tuple[str, str] | None]


class Interrupted(Exception):
    """With the run's state and the reason."""


class _Item(NamedTuple):
    position: int
    text: str
    shards: int | None


async def store_items(node: NodeState, job: Job, claim: Claim, listed: str | None, stopped: Stopped) -> int:
    """Returns the total. The items are held until the run's record is sealed with it."""

    async def patiently(operation: Callable[[], Awaitable[T]]) -> T:
        while True:
            if stop := stopped():
                raise Interrupted(*stop)
            if node.lease != claim.lease or not node.connected:
                raise Interrupted("lost", "its node could not renew its lease in time")
            try:
                return await operation()
            except StoreError as error:
                node.log.trouble(error)
                await asyncio.sleep(0.25)

    details, store = claim.details, node.store
    if "redo" in details:
        failed = await patiently(partial(store.items.failed, details["redo"]))
        items, total = [_Item(i["position"], i["item"], i.get("shards")) for i in failed], details["total"]
        expected = details["size"]
    else:
        shards = None
        if "list" in details:
            texts = await patiently(partial(store.items.read_list, details["list"]))
        elif job.keys.for_each:
            # In a thread, since a million items would hold up the heartbeat.
            texts, shards = (
                await asyncio.to_thread(list_items, job.keys.for_each, listed),
                job.keys.for_each.shards,
            )
        else:
            raise UsageError("the job no longer has `for_each`")
        items, total = [_Item(position, text, shards) for position, text in enumerate(texts)], len(texts)
        expected = details.get("size", total)
    if len(items) != expected:
        raise UsageError("its items have expired from history; start a new run instead")

    shared = {"slot": claim.slot, "parent_run_id": claim.run_id, "open_in": claim.run_id}
    shared["source"] = claim.task if {"payload", "parent"} & set(details) else None
    now, width = node.clock.date(), len(str(max(total - 1, 0)))
    for some in chunks(items, 1000):
        tasks = [
            new_task(
                f"{claim.run_id}-{position:0{width}}",
                *(job.name, "item", "held", now),
                **shared
                | {"item": text, "position": position, "shards": shards, "turn": position + claim.fence},
            )
            for position, text, shards in some
        ]
        await patiently(partial(store.tasks.add, tasks))
    return int(total)


async def advance(node: NodeState, lock: Doc, session: Session) -> Ended | None:
    """Move on a lock that waits for its items. Returns the run's ending once none is open."""
    claim, store, now = Claim.of_lock(lock), node.store, node.clock.date()
    if claim.cancel:
        ours = Selection(job=claim.job, items_of=claim.run_id)
        finish = Finish("cancelled", now, expires_at=node.expiry())
        if await store.tasks.cancel_waiting(ours, ("held", "ready"), finish):
            node.signals.waiting.wake()
        await store.tasks.cancel_running(ours, claim.cancel)
    elif _ours_to_release(node, lock) and await store.items.release_some(claim.job, claim.run_id, now):
        node.ring(News.QUEUES)
        node.signals.waiting.wake()  # There may be more.
        return None
    if await store.items.any_open(claim.run_id, session):
        return None
    failed = await store.items.count_failed(claim.run_id, session)
    record = await store.runs.get(claim.run_id, session) or {}
    total = record.get("total", failed)
    ending = {"state": "succeeded", "finished_at": node.clock.date(), "total": total, "failed": failed}
    if failed:
        reason = claim.cancel or f"{failed:,} of {counted(total, 'item')} failed"
        ending |= {"state": "cancelled" if claim.cancel else "failed", "reason": reason}
    if "redo" in claim.details:
        await store.items.mark_redone(claim.details["redo"])
    claim.announced = True
    return claim, ending | {key: record[key] for key in ("node", "started_at") if key in record}


def _ours_to_release(node: NodeState, lock: Doc) -> bool:
    """It falls to the node that stored the items, while it lives: all would write the same chunk."""
    expander = lock.get("last_owner")
    return expander == node.name or all(lease["name"] != expander for lease in node.members.live)


async def discard_strays(node: NodeState) -> None:
    """Items that a dead node's last write stored after its run had been written off."""
    store = node.store
    for job in await store.tasks.jobs_with("held"):
        # The item first: a run that does not hold the lock afterwards never will again.
        async with store.in_order() as session:
            for item in await store.tasks.oldest("held", job, 1, session):
                if await store.items.run_holding(job, session) != item["parent_run_id"]:
                    await store.items.discard(job, item["parent_run_id"])
