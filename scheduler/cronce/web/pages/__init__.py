"""The dashboard's pages. They only read: their buttons call the API."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from cronce import rows
from cronce.model.condition import Condition
from cronce.model.run import RunState
from cronce.operations import jobs, nodes, overview, retry, runs, tasks, why
from cronce.operations.connection import Connection
from cronce.operations.history import history as recent_runs
from cronce.text import parse_duration
from cronce.web import charts
from cronce.web.departures import REMEMBERED, Departures
from cronce.web.needs import Cluster
from cronce.web.rendering import render, segment

Window = Literal["1m", "15m", "1h", "6h", "24h"]

_JOBS_A_PAGE = 50
_RUNS_LISTED = 100
_RUNS_PLOTTED = 60
_RUNS_IN_TIMELINE = 1000
_TASKS_LISTED = 50
_NEWS = timedelta(minutes=15)
_USUAL_AXIS, _SHORTEST_AXIS = timedelta(minutes=1), timedelta(seconds=1)

router = APIRouter(include_in_schema=False)


@router.get("/")
async def jobs_page(
    request: Request,
    cluster: Cluster,
    search: Annotated[str, Query(max_length=200)] = "",
    condition: Condition | None = None,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    found = await cluster.call(overview.jobs_page, search.strip(), condition, page, _JOBS_A_PAGE)
    now = await cluster.call(overview.now)
    members = await _members(request, cluster, now, _NEWS)
    listed = [rows.job(job) for job in found.jobs]
    return render(
        request, "jobs.html", now=now, search=search, condition=condition, page=found, jobs=listed, **members
    )


@router.get("/jobs/{name}")
async def job_page(request: Request, cluster: Cluster, name: str) -> Response:
    job = await cluster.call(jobs.job, name)
    history = await cluster.call(recent_runs, name, _RUNS_PLOTTED, items=False)
    answer, slots = await cluster.call(why.why, name), await cluster.call(overview.coming_slots, name, 4)
    now = await cluster.call(overview.now)
    bars, ticks = charts.durations(history, now)
    return render(
        request,
        "job.html",
        now=now,
        job=rows.job(job),
        spec=job.lock.spec.published,
        why=answer,
        slots=slots,
        runs=history,
        bars=bars,
        ticks=ticks,
    )


@router.get("/runs")
async def runs_page(
    request: Request, cluster: Cluster, job: str | None = None, state: str | None = None
) -> Response:
    found = await cluster.call(
        recent_runs, job, _RUNS_LISTED, states=[state] if state else (), items=bool(job)
    )
    now = await cluster.call(overview.now)
    return render(
        request, "runs.html", now=now, runs=found, job=job, state=state, states=RunState, most=_RUNS_LISTED
    )


@router.get("/runs/{run_id}")
async def run_page(request: Request, cluster: Cluster, run_id: str) -> Response:
    full = await cluster.call(runs.run, run_id)
    failed = await cluster.call(runs.failed_items, run_id) if full.progress else []
    payload, now = await cluster.call(overview.payload_of, full.run), await cluster.call(overview.now)
    return render(
        request,
        "run.html",
        now=now,
        full=full,
        payload=payload,
        failed_items=failed,
        pipeline=await cluster.call(overview.pipeline_of, full.run),
        can_retry=not retry.is_unrun_join(full.run),
    )


@router.get("/tasks/{task_id}")
async def task_page(request: Request, cluster: Cluster, task_id: str) -> Response:
    """Where a button leads: it turns into the run's page once there is one."""
    task, record = await cluster.call(tasks.current_run, task_id)
    # A message that was queued again still has the record of its last attempt.
    if record and (task.has_ended or record.state is RunState.RUNNING) and (run_id := runs.run_id_of(record)):
        return RedirectResponse(f"/runs/{segment(run_id)}", 303)
    return render(request, "task.html", task=task, why=await cluster.call(why.why, task.job))


@router.get("/timeline")
async def timeline_page(
    request: Request, cluster: Cluster, window: Window = "15m", job: str | None = None
) -> Response:
    asked = await cluster.call(overview.now) - timedelta(seconds=parse_duration(window))
    found = await cluster.call(overview.timeline, job, asked, _RUNS_IN_TIMELINE)
    live, now = await cluster.call(nodes.nodes), await cluster.call(overview.now)
    # A young cluster's runs are not squeezed against the right edge.
    first = min((run.started_at for run in found.runs if run.started_at), default=asked)
    since = min(max(found.since, min(first, now - _USUAL_AXIS)), now - _SHORTEST_AXIS)
    states = {node.lease.name: node.standing for node in live}
    lanes: dict[str, list[charts.Row]] = {name: [] for name in states}
    lanes |= charts.lanes(found.runs, since, now)
    return render(
        request,
        "timeline.html",
        now=now,
        window=window,
        job=job,
        lanes=sorted(lanes.items()),
        states=states,
        ticks=charts.time_ticks(since, now),
        cut_to=_RUNS_IN_TIMELINE if found.since > asked else None,
    )


@router.get("/nodes")
async def nodes_page(request: Request, cluster: Cluster) -> Response:
    now = await cluster.call(overview.now)
    return render(request, "nodes.html", now=now, **await _members(request, cluster, now, REMEMBERED))


@router.get("/queues")
async def queues_page(request: Request, cluster: Cluster, job: str | None = None) -> Response:
    listed = [rows.task(task) for task in await cluster.call(tasks.listing, job, None, _TASKS_LISTED)]
    backlogs = tasks.fullest_first(await cluster.call(tasks.queues))
    queues = [rows.queue(queue) for queue in backlogs if job in (None, queue.job)]
    now = await cluster.call(overview.now)
    return render(request, "queues.html", now=now, job=job, queues=queues, tasks=listed, most=_TASKS_LISTED)


async def _members(
    request: Request, cluster: Connection, now: datetime, within: timedelta
) -> dict[str, object]:
    departures: Departures = request.app.state.departures
    live, lost = await cluster.call(nodes.nodes), await cluster.call(overview.lost_runs, within)
    gone = departures.gone({node.lease.name for node in live}, lost, now - within)
    return {"nodes": [rows.node(node) for node in live], "lost": lost, "gone": gone}
