"""Followers (`after:`). Their ids derive from the parent's run, so each is created once."""

import json
from collections import defaultdict
from collections.abc import Sequence

from cronce.config.job import digest
from cronce.node.state import NodeState
from cronce.schedule.retries import follows
from cronce.store.claims import Claim
from cronce.store.connection import Doc
from cronce.store.tasks import new_task

_MOST_ITEMS_TOLD = 100
_MOST_ITEM_TEXT = 32 * 1024


async def create(node: NodeState, parents: Sequence[tuple[Claim, Doc]]) -> bool:
    """For runs whose last attempt has ended. False if they have no followers."""
    if not parents:
        return False
    followers: dict[str, list[Doc]] = defaultdict(list)
    for lock in await node.store.jobs.followers_of(list({claim.job for claim, _ in parents})):
        if lock["spec"].get("enabled", True) and not _removed(node, lock):
            followers[lock["spec"]["after"]].append(lock)
    tasks = []
    for claim, ending in parents:
        for lock in followers.get(claim.job, ()):
            if follows(lock["spec"].get("when", "success"), ending["state"]):
                pinned = ending.get("node") or claim.node if lock["spec"].get("same_node") else None
                facts = {"parent": await _describe(node, claim, ending), "parent_run_id": claim.run_id}
                task_id = (
                    "after-" + digest([lock["_id"], claim.run_id]) + digest([claim.run_id, lock["_id"]])[:8]
                )
                now = node.clock.date()
                tasks.append(
                    new_task(
                        task_id,
                        lock["_id"],
                        "follower",
                        "pending",
                        now,
                        slot=claim.slot,
                        node=pinned,
                        **facts,
                    )
                )
    await node.store.tasks.add(tasks)
    return bool(tasks)


def _removed(node: NodeState, follower: Doc) -> bool:
    """Its lock lingers, but the configuration that has the parent has dropped it."""
    jobs = node.config.jobs
    return (
        follower["spec"]["after"] in jobs
        and follower["_id"] not in jobs
        and not node.members.knowing(follower["definition"])
    )


async def _describe(node: NodeState, claim: Claim, ending: Doc) -> str:
    parent = {
        "run_id": claim.run_id,
        "job": claim.job,
        "state": ending["state"],
        "counts": {},
        "failed_items": [],
    }
    parent["payload"] = json.loads(claim.details.get("payload", "null"))
    if "failed" in ending:
        total, failed = ending["total"], ending["failed"]
        parent["counts"] = {"total": total, "succeeded": total - failed, "failed": failed}
        size = 0
        for item in await node.store.items.failed(claim.run_id, _MOST_ITEMS_TOLD) if failed else []:
            if (size := size + len(item["item"].encode())) > _MOST_ITEM_TEXT:
                break
            parent["failed_items"].append(json.loads(item["item"]))
    return json.dumps(parent, ensure_ascii=False)
