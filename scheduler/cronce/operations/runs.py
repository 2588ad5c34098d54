"""History, and a run's output."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime

from cronce.errors import NotFoundError, UsageError
from cronce.operations.lookup import job_named, not_found, text
from cronce.store.claims import Claim
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.text import did_you_mean

RAN = ("running", "succeeded", "failed", "timed_out", "cancelled", "lost")
STATES = (*RAN, "skipped", "missed")
MOST_RUNS = 1_000_000
POLL = 0.2
_FIELDS = (
    *("run_id", "job", "slot", "attempt", "state", "reason", "count", "node"),
    *("started_at", "finished_at", "exit_code", "item", "parent_run_id", "kind"),
)


def view(record: Doc) -> Doc:
    return {key: record.get(key) for key in _FIELDS}


async def history(
    store: Store,
    job: str | None = None,
    limit: int = 20,
    *,
    states: Sequence[str] = (),
    items: bool = True,
    since: datetime | None = None,
) -> list[Doc]:
    """Newest first. `items` is whether to include those of fan-outs."""
    if not 1 <= limit <= MOST_RUNS:
        raise UsageError(f"the limit is {limit}, and must be from 1 to {MOST_RUNS:,}")
    for state in states:
        if state not in STATES:
            raise UsageError(f"{state!r} is no state; use {', '.join(STATES)}.{did_you_mean(state, STATES)}")
    name = None if job is None else text(job, "a job's name")
    records = await store.runs.recent(name, limit, items=items, states=states, since=since)
    if name and not records:
        await job_named(store, name)
    return [view(record) for record in records]


async def run(store: Store, run_id: str) -> Doc:
    """A row of `history`, with its `output`, `fence` and a fan-out's `progress`."""
    record = await store.runs.get(text(run_id, "a run's id"))
    if record is None:
        raise NotFoundError(f"there is no run {run_id!r}; `cronce history` lists them")
    return await detail(store, record)


async def detail(store: Store, record: Doc) -> Doc:
    more = {"fence": record.get("fence"), "output": output_from(await _with_output(store, record), 0)}
    return view(record) | more | {"progress": await progress(store, record)}


async def progress(store: Store, record: Doc) -> Doc | None:
    """For a fan-out: `total`, how many are `done`, and how many of those `failed`."""
    if "total" not in record:
        return None
    if record["state"] != "running":
        return {"total": record["total"], "done": record["total"], "failed": record.get("failed", 0)}
    failed, unfinished = (
        await store.items.count_failed(record["_id"]),
        await store.items.count_open(record["_id"]),
    )
    return {"total": record["total"], "done": record["total"] - unfinished, "failed": failed}


async def failed_items(store: Store, run_id: str, limit: int = 100) -> list[Doc]:
    """The last attempt at each of a fan-out's failed items."""
    items = await store.items.failed(text(run_id, "a run's id"), limit)
    records = await store.runs.read([f"{item['_id']}.{item['attempt']}" for item in items])
    return [view(record) for record in records]


async def latest(store: Store, target: str) -> Doc:
    """The record of a run, or of a job's current or latest run."""
    if record := await store.runs.get(text(target, "a job's name or a run's id")):
        return record
    for _ in range(20):
        if (lock := await store.jobs.get(target)) is None:
            raise await not_found(store, "job or run", target)
        if lock["status"] != "running":
            break
        if record := await store.runs.get(Claim.of_lock(lock).run_id):
            return record
        await asyncio.sleep(POLL / 2)  # It has only just started.
    for found in await store.runs.recent(target, 1, items=False, states=RAN):
        return await store.runs.get(found["_id"]) or found
    raise NotFoundError(f"{target!r} has no run in history; `cronce why {target}` says when it will run")


async def logs(store: Store, target: str) -> Doc:
    return await detail(store, await latest(store, target))


async def follow(store: Store, target: str, write: Callable[[str], object]) -> Doc:
    """Hand over a run's output as it comes, and return the run when it has ended."""
    record, shown = await latest(store, target), 0
    while True:
        source = await _with_output(store, record)
        if more := output_from(source, shown):
            write(more)
            shown = source["output"]["length"]
        if record["state"] != "running":
            return view(record)
        await asyncio.sleep(POLL)
        record = await store.runs.get(record["_id"]) or record | {"state": "lost"}


def output_from(record: Doc, start: int) -> str:
    """The output from a position on, with a note for what was not kept."""
    if not (output := record.get("output")):
        return ""
    head, tail = output["head"], output["tail"]
    tail_start = output["length"] - len(tail)
    dropped = tail_start - max(start, len(head))
    note = f"\n[... {dropped:,} characters were not kept ...]\n" if dropped > 0 else ""
    return f"{head[start:]}{note}{tail[max(start - tail_start, 0) :]}"


async def _with_output(store: Store, record: Doc) -> Doc:
    """The output of a batch is stored once, with its first message."""
    if record.get("batch", record["_id"]) == record["_id"]:
        return record
    return await store.runs.get(record["batch"]) or record
