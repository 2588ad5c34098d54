"""Followers (`after:`): which runs have one, and what it is told."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime

from cronce.model.claim import Claim, Inputs, Item
from cronce.model.digest import digest
from cronce.model.lease import Members
from cronce.model.lock import Follower
from cronce.model.run import FAILURES, Ending, Kind, RunState
from cronce.model.task_transitions import Add

MOST_ITEMS_TOLD = 100
_MOST_ITEM_TEXT = 32 * 1024


def follows(when: str, state: RunState) -> bool:
    return when == "always" or (state is RunState.SUCCEEDED if when == "success" else state in FAILURES)


def is_in_use(follower: Follower, declared: Collection[str], members: Members) -> bool:
    """A lock lingers after the configuration that has its parent has dropped it. `declared` are our jobs."""
    dropped = follower.spec.after in declared and follower.job not in declared
    return follower.spec.enabled and not (dropped and not members.knowing(follower.definition))


def follower_task(follower: Follower, parent: Claim, ending: Ending, told: str, now: datetime) -> Add:
    """Its id derives from the parent's run, so that it is created once, however many nodes try."""
    task_id = "after-" + digest([follower.job, parent.run_id]) + digest([parent.run_id, follower.job])[:8]
    pinned_to = ending.node or parent.node if follower.spec.same_node else None
    inputs = Inputs(parent=told, parent_run_id=parent.run_id, pinned_to=pinned_to)
    return Add(task_id, follower.job, Kind.FOLLOWER, now, inputs, slot=parent.slot)


def describe_parent(parent: Claim, ending: Ending, failed_items: Iterable[Item], payload: str | None) -> str:
    """JSON with the fields of `cronce.Parent`."""
    counts, told, size = {}, [], 0
    if ending.total is not None and ending.failed is not None:
        counts = {"total": ending.total, "succeeded": ending.total - ending.failed, "failed": ending.failed}
    for item in failed_items:
        if (size := size + len(item.text.encode())) > _MOST_ITEM_TEXT:
            break
        told.append(json.loads(item.text))
    described = {
        "run_id": parent.run_id,
        "job": parent.job,
        "state": ending.state,
        "counts": counts,
        "failed_items": told,
        "payload": json.loads(payload or "null"),
    }
    return json.dumps(described, ensure_ascii=False)
