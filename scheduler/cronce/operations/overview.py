"""What the dashboard shows beyond the other operations."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any

from cronce.model.condition import Condition
from cronce.model.pipeline_view import View
from cronce.model.run import Kind, Run, RunBrief
from cronce.operations import jobs, schedules
from cronce.operations.jobs import JobStatus
from cronce.operations.lookup import job_named
from cronce.store.database import Store
from cronce.text import utc

_STRIP = 20
_MOST_LOST = 200
_MOST_LONG_RUNS = 100


@dataclass(frozen=True, slots=True)
class JobsPage:
    jobs: list[JobStatus]
    recent: dict[str, list[RunBrief]]
    """Each of those jobs' latest runs, oldest first."""
    counts: dict[Condition, int]
    number: int
    pages: int


@dataclass(frozen=True, slots=True)
class Timeline:
    runs: list[RunBrief]
    """Each has a node and a start."""
    since: datetime


async def now(store: Store) -> datetime:
    return await store.now()


async def jobs_page(
    store: Store, search: str, condition: Condition | None, number: int, size: int
) -> JobsPage:
    """Past the end comes the last page."""
    page = await jobs.status(store, search, 0, size)
    counts = page.counts
    first, total = 0, sum(counts.values())
    if condition is not None:
        listed_before = takewhile(lambda other: other is not condition, Condition)
        first, total = sum(counts[other] for other in listed_before), counts[condition]
    pages = max(1, -(-total // size))
    number = min(number, pages)
    if offset := first + (number - 1) * size:
        page = await jobs.status(store, search, offset, size)
    shown = [job for job in page.jobs if condition in (None, job.condition)]
    recent: dict[str, list[RunBrief]] = {job.lock.job: [] for job in shown}
    for run in reversed(await store.overview.latest_of_each(list(recent), _STRIP)):
        recent[run.job].append(run)
    return JobsPage(shown, recent, counts, number, pages)


async def coming_slots(store: Store, name: str, count: int) -> list[datetime]:
    lock, moment = await job_named(store, name), await store.now()
    own = [utc(slot) for slot in islice(lock.spec.schedule.slots_after(moment.timestamp()), count)]
    return sorted({*own, *(each.slot for each in await schedules.coming(store, name, None, count))})[:count]


async def timeline(store: Store, job: str | None, since: datetime, most: int) -> Timeline:
    """The runs that overlap the time from `since`, which is moved later if there are too many."""
    if job is not None:
        await job_named(store, job)
    runs = await store.overview.newest(job, most)
    if len(runs) == most:
        oldest = runs[-1].recorded_at
        since = max(since, oldest)
        names = [job] if job else await store.overview.locked_across(oldest, _MOST_LONG_RUNS)
        runs += await store.overview.latest_of_each(names, 2)
    # A fan-out is on no node while it lasts; its items are.
    placed = [run for run in runs if run.node and run.total is None]
    overlapping = {run.id: run for run in placed if run.started_at and (run.finished_at or since) >= since}
    return Timeline(list(overlapping.values()), since)


async def lost_runs(store: Store, within: timedelta) -> list[Run]:
    """Newest first."""
    return await store.overview.lost_since(await store.now() - within, _MOST_LOST)


async def pipeline_of(store: Store, run: Run) -> View | None:
    """If it has more than one step."""
    view = None if run.kind is Kind.ITEM else await store.pipelines.view(run.id)
    return view if view and len(view.steps) > 1 else None


async def payload_of(store: Store, run: Run) -> Any:
    """What the run's task was given, if anything."""
    task = await store.tasks.get(run.task) if run.task else None
    return json.loads(task.inputs.payload) if task and task.inputs.payload else None
