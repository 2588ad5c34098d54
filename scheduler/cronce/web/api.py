"""The JSON API. A function's name is its `operationId`, and its docstring its description."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from cronce import rows
from cronce.errors import UsageError
from cronce.operations import (
    backfill,
    control,
    history,
    jobs,
    nodes,
    pipelines,
    retry,
    runs,
    schedules,
    submit,
    tasks,
    trail,
    why,
)
from cronce.operations.wishes import numbered
from cronce.web import shapes
from cronce.web.needs import Caller, Cluster

MOST_ROWS = 10_000
Limit = Annotated[int, Query(ge=1, le=MOST_ROWS)]
Offset = Annotated[int, Query(ge=0, le=2**31)]

router = APIRouter(
    prefix="/api",
    responses={"default": {"model": shapes.Problem, "description": "What is wrong, and what to do."}},
    generate_unique_id_function=lambda route: route.name,
)


@router.get("/jobs", response_model=list[shapes.Job])
async def list_jobs(
    cluster: Cluster,
    response: Response,
    search: Annotated[str, Query(max_length=200, description="In the name or the description.")] = "",
    offset: Offset = 0,
    limit: Annotated[int | None, Query(ge=1, le=MOST_ROWS)] = None,
) -> object:
    """Failing, late and running jobs come first. The header X-Total-Count says how many match."""
    page = await cluster.call(jobs.status, search, offset, limit)
    response.headers["X-Total-Count"] = str(sum(page.counts.values()))
    return [rows.job(job) for job in page.jobs]


@router.get("/jobs/{job}", response_model=shapes.Job)
async def get_job(cluster: Cluster, job: str) -> object:
    """Its lock, last outcome and next slot."""
    return rows.job(await cluster.call(jobs.job, job))


@router.get("/jobs/{job}/why")
async def explain_job(cluster: Cluster, job: str) -> shapes.Why:
    """Why it is or is not running, in plain words."""
    return shapes.Why(job=job, why=await cluster.call(why.why, job))


@router.get("/jobs/{job}/logs", response_model=shapes.RunInFull)
async def get_latest_run(cluster: Cluster, job: str) -> object:
    """Its current or latest run, with the output."""
    return rows.run_in_full(await cluster.call(runs.logs, job))


@router.post("/jobs/{job}/trigger", status_code=202)
async def trigger_job(
    cluster: Cluster, by: Caller, job: str, body: shapes.Trigger | None = None
) -> shapes.OneTask:
    """Run it once, as soon as its lock is free."""
    return shapes.OneTask(task_id=await cluster.call(submit.trigger, job, body and body.payload, by))


@router.post("/jobs/{job}/enqueue", status_code=202)
async def enqueue(cluster: Cluster, job: str, body: shapes.Enqueue | None = None) -> shapes.SomeTasks:
    """Queue one message, or several."""
    body = body or shapes.Enqueue.model_validate({})
    payloads = [body.payload] if body.payloads is None else body.payloads
    keys = body.keys if body.key is None else [body.key]
    accepted = await cluster.call(
        submit.enqueue, job, payloads, group=body.group, keys=keys, delay=body.delay, priority=body.priority
    )
    return shapes.SomeTasks(task_ids=accepted.ids, ignored=accepted.ignored)


@router.post("/jobs/{job}/enqueue-each", status_code=202)
async def enqueue_each(cluster: Cluster, job: str, body: shapes.EnqueueEach) -> shapes.OneTask:
    """Queue one run that fans out over the items."""
    accepted = await cluster.call(submit.enqueue_each, job, body.items, payload=body.payload, key=body.key)
    return shapes.OneTask(task_id=accepted.ids[0])


@router.post("/jobs/{job}/schedule")
async def schedule(cluster: Cluster, by: Caller, job: str, body: shapes.ScheduleEntry) -> shapes.Scheduled:
    """Set a key's schedule. The same values again change nothing."""
    stored = await cluster.call(schedules.schedule, job, [(None, dict(body))], by)
    return shapes.Scheduled(changed=stored.changed)


@router.post("/jobs/{job}/schedule-many")
async def schedule_many(
    cluster: Cluster, by: Caller, job: str, body: shapes.ScheduleMany
) -> shapes.Scheduled:
    """Set the schedules of several keys."""
    stored = await cluster.call(schedules.schedule, job, numbered(map(dict, body.schedules)), by)
    return shapes.Scheduled(changed=stored.changed)


@router.post("/jobs/{job}/unschedule")
async def unschedule(cluster: Cluster, by: Caller, job: str, body: shapes.Unschedule) -> shapes.Unscheduled:
    """Remove a key's schedule. A run that is queued or under way goes on."""
    return shapes.Unscheduled(removed=await cluster.call(schedules.unschedule, job, body.key, by))


@router.post("/jobs/{job}/backfill", status_code=202)
async def backfill_job(
    cluster: Cluster, by: Caller, response: Response, job: str, body: shapes.Backfill
) -> shapes.Backfilled:
    """Run its past slots in a range, oldest first. A dry run answers 200."""
    planned = await cluster.call(
        backfill.plan, job, body.start, body.end, timezone=body.timezone, followers=body.followers
    )
    if body.dry_run:
        response.status_code = 200
        return shapes.Backfilled(task_ids=[], ignored=0, slots=planned.slots)
    if body.followers and len(planned.slots) > 1:
        raise UsageError(
            f"that range has {len(planned.slots):,} slots, and `followers` takes one, since a request does "
            "not wait; list them with `dry_run`, and ask for each when the last one's pipeline has ended"
        )
    ids = await cluster.call(backfill.queue, planned, by)
    return shapes.Backfilled(task_ids=ids, ignored=0, slots=planned.slots)


@router.post("/jobs/{job}/retry-set-aside", status_code=202)
async def retry_set_aside(cluster: Cluster, by: Caller, job: str) -> shapes.SomeTasks:
    """Queue again all its messages that are out of attempts."""
    return shapes.SomeTasks(task_ids=await cluster.call(retry.retry_set_aside, job, by), ignored=0)


@router.post("/jobs/{job}/pause")
async def pause_job(cluster: Cluster, by: Caller, job: str) -> shapes.Changed:
    """Its slots are skipped and its tasks wait. A run under way goes on."""
    return shapes.Changed(changed=await cluster.call(control.set_paused, job, True, by))


@router.post("/jobs/{job}/resume")
async def resume_job(cluster: Cluster, by: Caller, job: str) -> shapes.Changed:
    """End its pause."""
    return shapes.Changed(changed=await cluster.call(control.set_paused, job, False, by))


@router.post("/jobs/{job}/cancel")
async def cancel_job(
    cluster: Cluster, by: Caller, job: str, body: shapes.CancelJob | None = None
) -> shapes.Cancelled:
    """Stop its runs."""
    queued = body is not None and body.queued
    return shapes.Cancelled(cancelled=await cluster.call(control.cancel, job, by, queued=queued))


@router.post("/jobs/{job}/forget", status_code=204)
async def forget_job(cluster: Cluster, by: Caller, response: Response, job: str) -> None:
    """Remove all but the history of a job that no node declares.

    X-Schedules-Removed counts its schedules, and X-Tasks-Removed its tasks that were not done.
    X-Pause-Removed is `true` or `false`. The audit has the tasks by state.
    """
    removed = await cluster.call(control.forget, job, by)
    response.headers["X-Schedules-Removed"] = str(removed.schedules)
    response.headers["X-Tasks-Removed"] = str(removed.waiting + removed.running + removed.set_aside)
    response.headers["X-Pause-Removed"] = "true" if removed.paused else "false"


@router.post("/pause-all")
async def pause_all(cluster: Cluster, by: Caller) -> shapes.Changed:
    """Pause every job."""
    return shapes.Changed(changed=await cluster.call(control.set_paused, None, True, by))


@router.post("/resume-all")
async def resume_all(cluster: Cluster, by: Caller) -> shapes.Changed:
    """Resume every job."""
    return shapes.Changed(changed=await cluster.call(control.set_paused, None, False, by))


@router.get("/runs", response_model=list[shapes.Run])
async def list_runs(
    cluster: Cluster,
    job: str | None = None,
    state: Annotated[list[str] | None, Query(description="Can be repeated.")] = None,
    limit: Limit = 20,
    key: Annotated[str | None, Query(description="Of a message or a schedule.")] = None,
    node: Annotated[str | None, Query(description="A node's name.")] = None,
    start: Annotated[
        shapes.TypedTime | None, Query(alias="from", description="The first slot. UTC by default.")
    ] = None,
    end: Annotated[shapes.TypedTime | None, Query(alias="to", description="The last slot.")] = None,
    before: Annotated[str | None, Query(description="To go on from a list: its last `run_id`.")] = None,
) -> object:
    """History, newest first, with skipped and missed slots."""
    found = await cluster.call(
        history.history,
        job,
        limit,
        states=state or (),
        key=key,
        node=node,
        start=start,
        end=end,
        before=before,
    )
    return [rows.run(run) for run in found]


@router.get("/runs/{run_id}", response_model=shapes.RunInFull)
async def get_run(cluster: Cluster, run_id: str) -> object:
    """With its output so far, and a fan-out's progress."""
    return rows.run_in_full(await cluster.call(runs.run, run_id))


@router.get("/runs/{run_id}/failed-items", response_model=list[shapes.Run])
async def list_failed_items(cluster: Cluster, run_id: str, limit: Limit = 100, offset: Offset = 0) -> object:
    """The last attempt at each of a fan-out's failed items."""
    await cluster.call(runs.run, run_id)
    return [rows.run(run) for run in await cluster.call(runs.failed_items, run_id, limit, offset)]


@router.get("/runs/{run_id}/pipeline", response_model=shapes.Pipeline)
async def get_pipeline_of_run(cluster: Cluster, run_id: str) -> object:
    """Every step of the pipeline that it is part of."""
    return rows.pipeline(await cluster.call(pipelines.pipeline, run_id))


@router.post("/runs/{run_id}/cancel")
async def cancel_run(cluster: Cluster, by: Caller, run_id: str) -> shapes.Cancelled:
    """Stop it, with any attempts to come."""
    return shapes.Cancelled(cancelled=await cluster.call(control.cancel, run_id, by))


@router.post("/runs/{run_id}/retry", status_code=202)
async def retry_run(cluster: Cluster, by: Caller, run_id: str) -> shapes.OneTask:
    """Run it again as its next attempt; of a fan-out, only the failed items."""
    return shapes.OneTask(task_id=await cluster.call(retry.retry, run_id, by))


@router.get("/schedules", response_model=list[shapes.Schedule])
async def list_schedules(
    cluster: Cluster,
    job: str | None = None,
    search: Annotated[str | None, Query(description="A part of the key, in any letter case.")] = None,
    offset: int = 0,
    limit: Limit = 50,
) -> object:
    """The applications' schedules that have a slot to come, by job and key."""
    return [rows.schedule(each) for each in await cluster.call(schedules.listing, job, search, offset, limit)]


@router.get("/queues", response_model=list[shapes.Queue])
async def list_queues(cluster: Cluster) -> object:
    """Each job that has tasks which are not done."""
    return [rows.queue(queue) for queue in await cluster.call(tasks.queues)]


@router.get("/tasks", response_model=list[shapes.Task])
async def list_tasks(
    cluster: Cluster,
    job: str | None = None,
    state: str | None = None,
    limit: Limit = 50,
    key: Annotated[str | None, Query(description="Of a message or a schedule.")] = None,
    node: Annotated[str | None, Query(description="The name of the node on which they are running.")] = None,
    start: Annotated[
        shapes.TypedTime | None, Query(alias="from", description="The first `ready_at`. UTC by default.")
    ] = None,
    end: Annotated[shapes.TypedTime | None, Query(alias="to", description="The last `ready_at`.")] = None,
    offset: Offset = 0,
) -> object:
    """Those that are `set_aside`, `running` or `waiting`, in that order."""
    found = await cluster.call(
        tasks.listing, job, state, limit, key=key, node=node, start=start, end=end, offset=offset
    )
    return [rows.task(task) for task in found]


@router.get("/tasks/{task_id}", response_model=shapes.TaskOutcome)
async def get_task(cluster: Cluster, task_id: str) -> object:
    """Poll this until `ended` to wait for a trigger, a message or a retry."""
    task, record = await cluster.call(tasks.current_run, task_id)
    run = rows.run_in_full(await cluster.call(runs.in_full, record)) if record else None
    return {"task_id": task_id, "ended": task.has_ended, "run": run}


@router.get("/tasks/{task_id}/pipeline", response_model=shapes.Pipeline)
async def get_pipeline_of_task(cluster: Cluster, task_id: str) -> object:
    """Poll this while `state` is `running` to wait for a task and its followers."""
    return rows.pipeline(await cluster.call(pipelines.pipeline, task_id))


@router.post("/tasks/{task_id}/cancel")
async def cancel_task(cluster: Cluster, by: Caller, task_id: str) -> shapes.Cancelled:
    """Whether it waits, runs or is set aside."""
    return shapes.Cancelled(cancelled=await cluster.call(control.cancel, task_id, by))


@router.post("/tasks/{task_id}/retry", status_code=202)
async def retry_task(cluster: Cluster, by: Caller, task_id: str) -> shapes.OneTask:
    """Give a task that has ended its attempts anew."""
    return shapes.OneTask(task_id=await cluster.call(retry.retry, task_id, by))


@router.get("/audit", response_model=list[shapes.AuditEntry])
async def list_audit_entries(cluster: Cluster, job: str | None = None, limit: Limit = 50) -> object:
    """Who changed what, newest first."""
    return [rows.entry(entry) for entry in await cluster.call(trail.entries, job, limit)]


@router.get("/nodes", response_model=list[shapes.Node])
async def list_nodes(cluster: Cluster) -> object:
    """The live nodes."""
    return [rows.node(node) for node in await cluster.call(nodes.nodes)]


@router.post("/nodes/{node:path}/drain", status_code=204)
async def drain_node(cluster: Cluster, by: Caller, node: str) -> None:
    """It finishes its runs and starts no more."""
    await cluster.call(nodes.drain, node, by)


@router.post("/nodes/{node:path}/undrain", status_code=204)
async def undrain_node(cluster: Cluster, by: Caller, node: str) -> None:
    """It takes work again."""
    await cluster.call(nodes.drain, node, by, undo=True)
