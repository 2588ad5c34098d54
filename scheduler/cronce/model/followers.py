"""Followers (`after:`): which runs have one, and what it is told."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cronce.model.claim import NO_INPUTS, Inputs, Item
from cronce.model.digest import digest
from cronce.model.lease import Members
from cronce.model.lock import Follower
from cronce.model.origin import Origin
from cronce.model.run import FAILURES, Kind, RunState
from cronce.model.task_transitions import Add

MOST_ITEMS_TOLD = 100
_MOST_ITEM_TEXT = 32 * 1024
# A document holds 16 MiB.
_MOST_TOLD = 8 * 2**20


@dataclass(frozen=True, slots=True)
class ParentRun:
    job: str
    state: RunState
    run_id: str | None = None
    node: str | None = None
    total: int | None = None
    failed: int | None = None
    failed_items: Sequence[Item] = ()
    payload: str | None = None
    """JSON, like `result`."""
    result: str | None = None


def follows(when: str, state: RunState) -> bool:
    if when == "always":
        return state is not RunState.SKIPPED
    return state is RunState.SUCCEEDED if when == "success" else state in FAILURES


def is_in_use(follower: Follower, declared: Collection[str], members: Members) -> bool:
    """A lock lingers after the configuration that has its parent has dropped it. `declared` are our jobs."""
    dropped = follower.job not in declared and any(parent in declared for parent in follower.spec.parents)
    return follower.spec.enabled and not (dropped and not members.knowing(follower.definition))


def follower_id(job: str, parent_run_id: str) -> str:
    """It derives from the parent's run, so that the task is created once, however many nodes try."""
    return "after-" + digest([job, parent_run_id]) + digest([parent_run_id, job])[:8]


def follower_task(
    task_id: str,
    follower: Follower,
    parents: Sequence[ParentRun],
    origin: Origin,
    now: datetime,
    firing: Inputs = NO_INPUTS,
) -> Add:
    """`firing` is what the pipeline began with, if that was one."""
    first, is_join = next(parent for parent in parents if parent.run_id), len(parents) > 1
    inputs = Inputs(
        parent=None if is_join else _text(_described(first)),
        parents=_by_job(parents) if is_join or first.result else None,
        origin=origin.text,
        parent_run_id=first.run_id,
        first_key=firing.first_key,
        timezone=firing.timezone,
        pinned_to=first.node if follower.spec.same_node else None,
    )
    return Add(task_id, follower.job, Kind.FOLLOWER, now, inputs, slot=origin.slot)


def _by_job(parents: Iterable[ParentRun]) -> str:
    told, size = {}, 0
    for parent in parents:
        told[parent.job] = described = _described(parent) | {"result": json.loads(parent.result or "null")}
        if (size := size + len(_text(described).encode())) > _MOST_TOLD:
            described |= {"result": None, "payload": None, "failed_items": []}
    return _text(told)


def _described(parent: ParentRun) -> dict[str, Any]:
    """The fields that `cronce.Parent` has in every release."""
    counts, told, size = {}, [], 0
    if parent.total is not None and parent.failed is not None:
        counts = {"total": parent.total, "succeeded": parent.total - parent.failed, "failed": parent.failed}
    for item in parent.failed_items:
        if (size := size + len(item.text.encode())) > _MOST_ITEM_TEXT:
            break
        told.append(json.loads(item.text))
    return {
        "run_id": parent.run_id,
        "job": parent.job,
        "state": parent.state,
        "counts": counts,
        "failed_items": told,
        "payload": json.loads(parent.payload or "null"),
    }


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
