"""The list of jobs, and one job."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from cronce.model.marks import Mark
from cronce.operations import board, history, overview, pipeline_board, rates, schedules, story, why
from cronce.web import charts
from cronce.web.needs import Cluster
from cronce.web.pages.nodes import members
from cronce.web.pages.showing import show

_JOBS_A_PAGE = 50
_RUNS_PLOTTED = 60
_RUNS_FOUND = 20
_NEWS = timedelta(minutes=15)

router = APIRouter(include_in_schema=False)


@router.get("/")
async def jobs_page(
    request: Request,
    cluster: Cluster,
    search: Annotated[str, Query(max_length=200)] = "",
    condition: Mark | None = None,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    sought = search.strip()
    found = await cluster.call(board.jobs_page, sought, condition, page, _JOBS_A_PAGE)
    # The ids of a job's slots begin with its name, which alone is a search for the job.
    may_be_an_id = bool(sought) and not found.total
    runs = await cluster.call(history.find, sought, _RUNS_FOUND) if may_be_an_id else []
    return await show(
        request,
        cluster,
        "jobs.html",
        about=[*found.recent, *(run.job for run in runs)],
        search=search,
        condition=condition,
        page=found,
        to_stop=await cluster.call(overview.runs_to_stop, [each.status.lock for each in found.jobs]),
        set_aside=await cluster.call(overview.with_tasks_set_aside),
        runs=runs,
        task=await cluster.call(story.task_named, sought) if may_be_an_id and not runs else None,
        **await members(request, cluster, _NEWS),
    )


@router.get("/jobs/{name}")
async def job_page(request: Request, cluster: Cluster, name: str) -> Response:
    listed = await cluster.call(board.one_job, name)
    runs = await cluster.call(history.history, name, _RUNS_PLOTTED, items=False)
    now = await cluster.call(overview.now)
    bars, ticks = charts.durations(runs, now)
    return await show(
        request,
        cluster,
        "job.html",
        about=[name],
        now=now,
        listed=listed,
        to_stop=await cluster.call(overview.runs_to_stop, [listed.status.lock]),
        why=await cluster.call(why.why, name),
        slots=await cluster.call(overview.coming_slots, name, 4),
        usage=(await cluster.call(rates.usages, [name])).get(name),
        keyed=await cluster.call(schedules.summary_of, name),
        in_pipeline=await cluster.call(pipeline_board.is_in_pipeline, name),
        # People do write passwords into commands.
        written=request.app.state.read_config().written(name) if request.auth.may_change else None,
        runs=runs,
        bars=bars,
        ticks=ticks,
    )
