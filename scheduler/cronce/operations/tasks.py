"""Looking at tasks: queues, lists, and waiting for one to end."""

import asyncio
import json
import time
from collections.abc import Callable

from cronce.errors import CronceError, NotFoundError, UsageError
from cronce.operations import runs
from cronce.operations.lookup import job_named, text
from cronce.store.claims import Claim, run_id_of
from cronce.store.connection import Doc, StoreError
from cronce.store.database import Store

_LONGEST_OUTAGE = 60.0  # An election is over well within this.

# What people see, and the stored states behind each.
STATES = {
    "set_aside": ("set_aside",),
    "running": ("running",),
    "waiting": ("pending", "ready", "blocked", "held"),
}


async def queues(store: Store) -> list[Doc]:
    """For each job with tasks: how many are `waiting`, `running` and `set_aside`, and `oldest_ready_at`."""
    rows: dict[str, Doc] = {}
    under_way = await _under_way(store)
    for shown, stored in STATES.items():
        for state in stored:
            for job in await store.tasks.jobs_with(state):
                row = rows.setdefault(job, {"job": job, **dict.fromkeys(STATES, 0), "oldest_ready_at": None})
                row[shown] += await store.tasks.count(state, job)
                oldest = await store.tasks.oldest(state, job, 2) if state in ("pending", "ready") else []
                times = [task["ready_at"] for task in oldest if task["_id"] != under_way.get(job)]
                row["oldest_ready_at"] = min(filter(None, [*times, row["oldest_ready_at"]]), default=None)
    for job in under_way.keys() & rows.keys():
        if rows[job]["waiting"]:
            rows[job]["waiting"] -= 1
            rows[job]["running"] += 1
    return [rows[job] for job in sorted(rows)]


async def _under_way(store: Store) -> dict[str, str]:
    """By job, the task that holds its lock. It is stored as `pending` until its run ends."""
    locks = await store.jobs.read(await store.tasks.jobs_with("pending"), ["run.task"])
    return {lock["_id"]: lock["run"]["task"] for lock in locks if "task" in lock.get("run", {})}


async def listing(
    store: Store, job: str | None = None, state: str | None = None, limit: int = 50
) -> list[Doc]:
    """Tasks that are not done: those set aside first, then running and waiting ones."""
    if state is not None and state not in STATES:
        raise UsageError(f"{state!r} is no state of a task; use {', '.join(STATES)}")
    if not 1 <= limit <= runs.MOST_RUNS:
        raise UsageError(f"the limit is {limit}, and must be from 1 to {runs.MOST_RUNS:,}")
    if job is not None:
        await job_named(store, job)
    under_way = set((await _under_way(store)).values())
    found: list[tuple[str, Doc]] = []
    for shown, stored in STATES.items():
        for one in stored:
            if len(found) < limit and (state in (None, shown) or (state, one) == ("running", "pending")):
                tasks = await store.tasks.listing(one, job, limit + len(under_way))
                labelled = [("running" if task["_id"] in under_way else shown, task) for task in tasks]
                found += [(label, task) for label, task in labelled if state in (None, label)]
    found = found[:limit]
    records = await store.runs.read([run_id_of(task) for _, task in found if task["attempt"]])
    reasons = {record["_id"]: record["reason"] for record in records}
    return [
        {"task_id": task["_id"], "job": task["job"], "kind": task["kind"], "state": label}
        | {key: task.get(key) for key in ("group", "key", "attempt", "created_at", "ready_at")}
        | {key: json.loads(task.get(key, "null")) for key in ("payload", "item")}
        | {"run_id": run_id_of(task) if task["attempt"] else None, "reason": reasons.get(run_id_of(task))}
        for label, task in found
    ]


async def current_run(store: Store, task_id: str) -> tuple[bool, Doc | None]:
    """Whether the task has ended, and the record of its current or last attempt."""
    task = await store.tasks.get(text(task_id, "a task's id"))
    if task is None:
        raise NotFoundError(f"there is no task {task_id!r}")
    ended = task["state"] in ("done", "set_aside")
    if task["state"] == "pending":
        lock = await store.jobs.get(task["job"]) or {}
        mine = lock.get("run", {}).get("task") == task_id
        return False, await store.runs.get(Claim.of_lock(lock).run_id) if mine else None
    record = await store.runs.get(run_id_of(task)) if task["attempt"] else None
    if ended and (record is None or record["state"] != task["outcome"]):
        record = {"_id": task_id, "job": task["job"], "slot": task["slot"], "kind": task["kind"]}
        record |= {"state": task["outcome"], "attempt": task["attempt"], "count": 1}
        record["reason"] = "cancelled while it waited" if task["outcome"] == "cancelled" else None
    return ended, record


async def wait(
    store: Store,
    task_id: str,
    timeout: float | None = None,
    watch: Callable[[Doc | None], object] | None = None,
) -> Doc:
    """Returns the task's last run. `watch` is shown the current one meanwhile."""
    started, pause = time.monotonic(), 0.02
    answered_at: float | None = None
    while True:
        try:
            ended, record = await current_run(store, task_id)
            if ended and record:
                return await runs.detail(store, record)
            if watch:
                watch(record and await runs.detail(store, record))
            answered_at = time.monotonic()
        except StoreError:
            if answered_at is None or time.monotonic() - answered_at > _LONGEST_OUTAGE:
                raise
        if timeout is not None and time.monotonic() - started > timeout:
            raise CronceError(f"the task {task_id} has not ended after {timeout:g}s; it goes on")
        await asyncio.sleep(pause := min(pause * 1.5, 0.5))
