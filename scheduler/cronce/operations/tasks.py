"""Looking at tasks: queues, lists, and waiting for one to end."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from cronce.errors import NotFoundError, UsageError
from cronce.model.lock import Lock, WaitsFor
from cronce.model.run import CANCELLED_WHILE_WAITING, Kind, Run, RunState, work_of
from cronce.model.task import Task, TaskState
from cronce.operations import runs
from cronce.operations.history import MOST_RUNS
from cronce.operations.lookup import job_named, task_holding, text
from cronce.operations.polling import until_ended
from cronce.operations.runs import RunInFull, Unrecorded
from cronce.store.database import Store

_MOST_RETRYING = 1000


class Stage(StrEnum):
    """What people see of a task's state."""

    SET_ASIDE = "set_aside"
    RUNNING = "running"
    WAITING = "waiting"


# In the order in which tasks are listed.
_STAGES = {
    TaskState.SET_ASIDE: Stage.SET_ASIDE,
    TaskState.RUNNING: Stage.RUNNING,
    TaskState.PENDING: Stage.WAITING,
    TaskState.READY: Stage.WAITING,
    TaskState.BLOCKED: Stage.WAITING,
    TaskState.HELD: Stage.WAITING,
}


@dataclass(frozen=True, slots=True)
class Queue:
    job: str
    depths: dict[Stage, int]
    oldest_ready_at: datetime | None


@dataclass(frozen=True, slots=True)
class ListedTask:
    task: Task
    stage: Stage
    reason: str | None
    """Of its latest attempt."""
    in_line_for: str | None = None
    """A shared lock."""


async def queues(store: Store) -> list[Queue]:
    """Of each job with tasks that are not done, by name."""
    depths: dict[str, Counter[Stage]] = defaultdict(Counter)
    ready_at: dict[str, list[datetime]] = defaultdict(list)
    under_way = await _under_way(store)
    for pile in await store.tasks.piles(list(_STAGES), but=list(under_way.values())):
        depths[pile.job][_STAGES[pile.state]] += pile.size
        if pile.state in (TaskState.PENDING, TaskState.READY):
            ready_at[pile.job].append(pile.oldest_ready_at)
    for job in under_way:
        depths[job][Stage.RUNNING] += 1
    return [
        Queue(job, {stage: depths[job][stage] for stage in Stage}, min(ready_at[job], default=None))
        for job in sorted(depths)
    ]


def fullest_first(backlogs: list[Queue]) -> list[Queue]:
    return sorted(backlogs, key=lambda queue: (-queue.depths[Stage.SET_ASIDE], -queue.depths[Stage.WAITING]))


async def _under_way(store: Store) -> dict[str, str]:
    """By job, the task that holds its lock. It is stored as `pending` until its run ends."""
    return await store.jobs.tasks_holding(await store.tasks.jobs_with(TaskState.PENDING))


async def listing(
    store: Store, job: str | None = None, state: str | None = None, limit: int = 50, *, by_locks: bool = False
) -> list[ListedTask]:
    """Tasks that are not done: those set aside first, then running and waiting ones.

    One that holds its job's lock is `running`. With `by_locks`, it is as that lock has it, and so may wait.
    """
    if state is not None and state not in list(Stage):
        raise UsageError(f"{state!r} is no state of a task; use {', '.join(Stage)}")
    if not 1 <= limit <= MOST_RUNS:
        raise UsageError(f"the limit is {limit}, and must be from 1 to {MOST_RUNS:,}")
    if job is not None:
        await job_named(store, job)
    wanted = set(Stage) if state is None else {Stage(state)}
    holders = await _under_way(store)
    under_way = set(holders.values())
    locks = await store.jobs.read([name for name in holders if job in (None, name)] if by_locks else [])
    held = {task_holding(lock): lock for lock in locks}
    found: list[ListedTask] = []
    for stored, usual in _STAGES.items():
        possible = {usual, Stage.RUNNING} if stored is TaskState.PENDING else {usual}
        if len(found) < limit and possible & wanted:
            tasks = await store.tasks.oldest(stored, job, limit + len(under_way))
            staged = (
                _as_held(task, held[task.id])
                if task.id in held
                else ListedTask(task, Stage.RUNNING if task.id in under_way else usual, None)
                for task in tasks
            )
            found += [each for each in staged if each.stage in wanted]
    found = found[:limit]
    records = await store.runs.read([each.task.run_id for each in found if each.task.attempt])
    reasons = {record.id: record.reason for record in records}
    return [replace(each, reason=reasons.get(each.task.run_id)) for each in found]


def _as_held(task: Task, lock: Lock) -> ListedTask:
    """The task's own document stands still until its run ends."""
    assert lock.claim is not None
    task = replace(task, work=work_of(lock.claim.run_id), attempt=lock.claim.attempt.number)
    if lock.waits_for not in (WaitsFor.RETRY, WaitsFor.TURN):
        return ListedTask(task, Stage.RUNNING, None)
    # The lock's attempt is the one to come.
    task = replace(task, attempt=task.attempt - 1, ready_at=lock.ready_at or task.ready_at)
    return ListedTask(task, Stage.WAITING, None, lock.spec.lock if lock.waits_for is WaitsFor.TURN else None)


async def between_attempts(store: Store, job: str) -> list[Task]:
    """With `overlap: allow`: the runs that wait to retry, as those of other jobs do in their lock."""
    ready = await store.tasks.oldest(TaskState.READY, job, _MOST_RETRYING)
    return [task for task in ready if task.outcome and task.kind not in (Kind.MESSAGE, Kind.ITEM)]


async def current_run(store: Store, task_id: str) -> tuple[Task, Run | None]:
    """The task, and the record of its current or last attempt. One that has ended always has a record."""
    task = await store.tasks.get(text(task_id, "a task's id"))
    if task is None:
        raise NotFoundError(f"there is no task {task_id!r}")
    if task.state is TaskState.PENDING:
        claim = lock.claim if (lock := await store.jobs.get(task.job)) else None
        return task, await store.runs.get(claim.run_id) if claim and claim.attempt.task == task_id else None
    record = await store.runs.get(task.run_id) if task.attempt else None
    if task.has_ended and task.outcome and (record is None or record.state is not task.outcome):
        record = Unrecorded(
            id=task.id,
            job=task.job,
            kind=task.kind,
            slot=task.slot,
            attempt=task.attempt,
            state=task.outcome,
            reason=CANCELLED_WHILE_WAITING if task.outcome is RunState.CANCELLED else None,
            recorded_at=task.created_at,
            requested_by=task.inputs.requested_by,
        )
    return task, record


async def wait(
    store: Store,
    task_id: str,
    timeout: float | None = None,
    watch: Callable[[RunInFull | None], object] | None = None,
) -> RunInFull:
    """Returns the task's last run. `watch` is shown the current one meanwhile."""

    async def look() -> RunInFull | None:
        task, record = await current_run(store, task_id)
        if task.has_ended and record:
            return await runs.in_full(store, record)
        if watch:
            watch(await runs.in_full(store, record) if record else None)
        return None

    return await until_ended(look, f"the task {task_id}", timeout)
