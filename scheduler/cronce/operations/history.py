"""Lists of runs."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from cronce.errors import NotFoundError
from cronce.model.listing import Cursor, Filter, Page, Place
from cronce.model.run import Run, RunBrief, RunState
from cronce.operations.filters import check_name, checked
from cronce.operations.lookup import job_named, text
from cronce.operations.paging import Listed, check_limit, paged
from cronce.store.database import Store

_SHORTEST_ID, _LONGEST_ID = 8, 512


async def history(
    store: Store,
    job: str | None = None,
    limit: int = 20,
    *,
    states: Sequence[str] = (),
    items: bool = True,
    key: str | None = None,
    node: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    before: str | None = None,
) -> list[Run]:
    """Newest first. `items` is whether to include those of fan-outs.

    `start` and `end` are a range of slots, with both included. Naive times are UTC. With `before`, a run's
    id, the list goes on from that run.
    """
    check_limit(limit)
    which = checked_for_runs(Filter(job, node, key, tuple(states), start, end, items))
    cursor = None if before is None else await _after(store, before)
    if not (records := await store.history.read(which, limit, cursor)):
        await check_job(store, job)
    return records


async def page(store: Store, which: Filter, size: int, cursor: str | None = None) -> Page[Run]:
    """Newest first. The range is one of slots."""
    read = partial(store.history.read, checked_for_runs(which))
    found = await paged(Listed.RUNS, read, place_of, size, cursor)
    if not found.rows:
        await check_job(store, which.job)
    return found


async def find(store: Store, text: str, most: int) -> list[Run]:
    """The run that has this id, or else those whose ids begin so, the latest first."""
    start = text.strip()
    names_a_job = "@" in start[1:]
    if not (names_a_job or len(start) >= _SHORTEST_ID) or len(start) > _LONGEST_ID or not start.isprintable():
        return []
    if found := await store.runs.read([start]) or await store.history.beginning_with(start, most):
        # A job's name alone is the start of its runs' ids, but does not mean one.
        return [run for run in found if names_a_job or "@" not in run.id]
    # The attempts of a retry or a backfill are numbered with those of other work.
    task = await store.tasks.get(start)
    return await store.history.beginning_with(f"{task.work}.", most) if task and task.work else []


def place_of(run: RunBrief) -> Place:
    return Place(run.recorded_at, run.id)


def checked_for_runs(which: Filter) -> Filter:
    for state in which.states:
        check_name(state, RunState, "state")
    return checked(which)


async def check_job(store: Store, job: str | None) -> None:
    """The history of a job that was forgotten is still there to be filtered."""
    if job is not None and not await store.history.read(Filter(job), 1):
        await job_named(store, job)


async def _after(store: Store, run_id: str) -> Cursor:
    for run in await store.runs.read([text(run_id, "`before`, a run's id,")]):
        return Cursor(place_of(run))
    raise NotFoundError(
        f"there is no run {run_id!r} to go on from; give `before` the `run_id` of the last row that you got, "
        "or if that has expired, narrow the list by its slot"
    )
