"""What the dashboard shows beyond the other operations."""

import json
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from cronce.operations import jobs, runs, tasks
from cronce.operations.lookup import job_named
from cronce.schedule.slots import Schedule
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.text import utc

_STRIP = 20
_MOST_LOST = 200
_MOST_LONG_RUNS = 100


async def now(store: Store) -> datetime:
    return await store.now()


async def jobs_page(store: Store, search: str, condition: str | None, number: int, size: int) -> Doc:
    """A page of `status`, each job with its `recent` runs, oldest first. Past the end comes the last page."""
    page = await jobs.status(store, search, 0, size)
    counts: dict[str, int] = page["counts"]
    first, total = 0, sum(counts.values())
    if condition is not None:
        # Jobs are sorted by condition, in the order of the counts.
        first, total = sum(list(counts.values())[: list(counts).index(condition)]), counts[condition]
    pages = max(1, -(-total // size))
    number = min(number, pages)
    if offset := first + (number - 1) * size:
        page = await jobs.status(store, search, offset, size)
    rows = {job["job"]: job | {"recent": []} for job in page["jobs"] if condition in (None, job["condition"])}
    for record in reversed(await store.overview.latest_of_each(list(rows), _STRIP)):
        rows[record["job"]]["recent"].append(_brief(record))
    return {"jobs": list(rows.values()), "counts": counts, "total": total, "number": number, "pages": pages}


async def coming_slots(store: Store, name: str, count: int) -> list[datetime]:
    lock, moment = await job_named(store, name), await store.now()
    slots = Schedule.from_fields(lock["spec"]["schedule"]).slots_after(moment.timestamp())
    return [utc(slot) for slot in islice(slots, count)]


async def timeline(store: Store, job: str | None, since: datetime, most: int) -> Doc:
    """The `runs` that overlap the time from `since`, which is moved later if there are too many."""
    if job is not None:
        await job_named(store, job)
    records = await store.overview.newest(job, most)
    if len(records) == most:
        oldest = records[-1]["recorded_at"]
        since = max(since, oldest)
        names = [job] if job else await store.overview.locked_across(oldest, _MOST_LONG_RUNS)
        records += await store.overview.latest_of_each(names, 2)
    # A fan-out is on no node while it lasts; its items are.
    placed = [record for record in records if record["node"] and "total" not in record]
    overlapping = {
        record["_id"]: _brief(record)
        for record in placed
        if record["started_at"] and (record["finished_at"] or since) >= since
    }
    return {"runs": list(overlapping.values()), "since": since}


async def lost_runs(store: Store, within: timedelta) -> list[Doc]:
    """Newest first."""
    records = await store.overview.lost_since(await store.now() - within, _MOST_LOST)
    return [runs.view(record) for record in records]


async def task(store: Store, task_id: str) -> Doc:
    """Its `job`, whether it has `ended`, and the `run_id` of its attempt unless it still waits for one."""
    ended, record = await tasks.current_run(store, task_id)
    stored = await store.tasks.get(task_id) or {}
    # A message that was queued again still has the record of its last attempt.
    run_id = record.get("run_id") if record and (ended or record["state"] == "running") else None
    return {"task_id": task_id, "job": stored.get("job"), "ended": ended, "run_id": run_id}


async def payload_of(store: Store, run_id: str) -> Any:
    """What the run's task was given, if anything."""
    (record,) = await store.runs.read([run_id]) or [{}]
    stored = await store.tasks.get(record["task"]) if "task" in record else None
    return json.loads((stored or {}).get("payload", "null"))


def _brief(record: Doc) -> Doc:
    return record | {"run_id": record["_id"]}
