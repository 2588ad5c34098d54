"""Pausing, cancelling and forgetting."""

import getpass
import socket
from collections import Counter
from functools import partial
from typing import NamedTuple

from cronce.errors import CronceError, UsageError
from cronce.model import app_schedule_transitions, lock_transitions, task_transitions
from cronce.model.app_schedule import owed_tasks
from cronce.model.lock import Lock
from cronce.model.lock_transitions import Pause, Resume
from cronce.model.run import Ending, RunState, work_of
from cronce.model.task import OneTask, Selection, Task, TasksOfJob, TaskState
from cronce.model.trail import Action, Actor, Detail, Via
from cronce.operations.lookup import KEPT, job_named, members_of, not_found, task_holding, text
from cronce.operations.tasks import between_attempts
from cronce.operations.trail import recorded
from cronce.store.database import Store

_NOT_WAITING = (TaskState.RUNNING, TaskState.SET_ASIDE, TaskState.DONE)


class Forgotten(NamedTuple):
    """What went with a job's lock. The last four count tasks."""

    paused: bool
    schedules: int
    waiting: int
    running: int
    """On nodes that have gone."""
    set_aside: int
    done: int

    @property
    def details(self) -> dict[str, Detail]:
        return {name: value for name, value in self._asdict().items() if value}


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "somebody"
    return f"{user}@{socket.gethostname()}"


def local_actor(via: Via) -> Actor:
    return Actor(whoami(), via)


async def set_paused(store: Store, job: str | None, paused: bool, by: Actor) -> int:
    """One job, or all. Returns how many changed."""
    if job is not None:
        await job_named(store, job)
    async with recorded(store, by, Action.PAUSE if paused else Action.RESUME, job) as entry:
        changed = await (
            store.jobs.pause(Pause(job, by.in_words)) if paused else store.jobs.resume(Resume(job))
        )
        await store.doorbell.ring()
        if changed:
            entry.changed(**({"jobs": changed} if job is None else {}))
    return changed


async def cancel(store: Store, target: str, by: Actor, *, queued: bool = False) -> int:
    """A job's runs, one run, or one task. Returns how many were told to stop.

    With `queued`, also all of a job's tasks that wait or are set aside.
    """
    reason = f"cancelled by {by.in_words}"
    asked: dict[str, Detail] = {"target": target}
    if lock := await store.jobs.get(text(target, "a job's name or a run's id")):
        job, stop, asked = (
            lock.job,
            partial(_cancel_job, store, lock, reason, queued),
            {"queued": bool(queued)},
        )
    elif isinstance(found := await _running_as(store, target), Lock):
        job, stop = found.job, partial(_cancel_lock, store, found, reason)
    elif found:
        job, stop = found.job, partial(_cancel_tasks, store, OneTask(found.id), reason, waiting=True)
    else:
        return 0
    async with recorded(store, by, Action.CANCEL, job, **asked) as entry:
        count = await stop()
        await store.doorbell.ring()
        if count:
            entry.changed(cancelled=count)
    return count


async def _cancel_job(store: Store, lock: Lock, reason: str, queued: bool) -> int:
    job = lock.job
    if queued:  # Firings may wait on a node, unstored. It cannot start those that we store.
        await store.tasks.add(owed_tasks(await store.app_schedules.owing_runs(job), await store.now()))
    # The lock's own task, and its items, go with its run.
    count = await _cancel_tasks(store, TasksOfJob(job, other_than=task_holding(lock)), reason, waiting=queued)
    for task in await between_attempts(store, job) if lock.spec.overlaps else ():
        count += await _cancel_tasks(store, OneTask(task.id), reason, waiting=True)
    return count + await _cancel_lock(store, await store.jobs.get(job) or lock, reason)


async def _running_as(store: Store, target: str) -> Lock | Task | None:
    """The lock that a run or a task holds, or else its task."""
    work = work_of(target)
    task = await store.tasks.get(target) or await store.tasks.get(work)
    known = task or await store.runs.get(target)
    # A run that has only just started, or waits to, has no record yet.
    lock = await store.jobs.get(known.job if known else work.partition("@")[0])
    if lock and lock.claim and (task_holding(lock) == target or work_of(lock.claim.run_id) == work):
        return lock
    # A run that overlaps holds no lock, and its task need not be named after its work.
    if task is None or (task.has_ended and task.id != target):
        overlapping = await store.tasks.open_for([work]) if work and lock and lock.spec.overlaps else []
        task = next((each for each in overlapping if each.state is not TaskState.PENDING), task)
    if known is None and task is None:
        raise await not_found(store, "job, run or task", target)
    return task


async def _cancel_lock(store: Store, lock: Lock, reason: str) -> int:
    move = lock_transitions.request_cancel(lock, reason)
    return int(move is not None and await store.locks.request_cancel(move))


async def _cancel_tasks(store: Store, which: Selection, reason: str, *, waiting: bool) -> int:
    count = await _cancel_waiting(store, which) if waiting else 0
    count += await store.tasks.request_cancel(task_transitions.RequestCancel(which, reason))
    # A node may have put some back between the two.
    return count + (await _cancel_waiting(store, which) if waiting else 0)


async def _cancel_waiting(store: Store, which: Selection) -> int:
    count, now = 0, await store.now()
    while some := await store.tasks.cancel_some(task_transitions.CancelWaiting(which, now, now + KEPT)):
        count += some
    while count and await store.firings.record_cancelled(now, now + KEPT):
        pass
    return count


async def forget(store: Store, job: str, by: Actor) -> Forgotten:
    """Remove all but the history of a job that no node declares."""
    lock, members = await job_named(store, job), await members_of(store)
    if declaring := sorted({lease.name for digest in lock.seen for lease in members.knowing(digest)}):
        raise UsageError(
            f"{job!r} is still declared by {', '.join(declaring)}; remove it from their YAML first"
        )
    live = {lease.id for lease in members.live}
    busy = {lock.lease} | {task.lease for task in await store.tasks.oldest(TaskState.RUNNING, job, 10_000)}
    if busy & live:
        raise CronceError(f"{job!r} is still running; wait for that, or use `cronce cancel`")
    async with recorded(store, by, Action.FORGET, job) as entry:
        schedules, tasks = 0, Counter[TaskState]()
        while (
            some := await store.app_schedules.forget_some(app_schedule_transitions.Forget(job))
        ) is not None:
            schedules += some
        while by_state := await store.tasks.forget_some(task_transitions.Forget(job)):
            tasks += by_state
        now = await store.now()
        await store.runs.abandon(job, Ending(RunState.CANCELLED, now, "its job was forgotten"), now + KEPT)
        running, set_aside, done = (tasks.pop(state, 0) for state in _NOT_WAITING)
        removed = Forgotten(lock.paused, schedules, tasks.total(), running, set_aside, done)
        if not await store.jobs.forget(lock_transitions.Forget(lock)):
            if any(removed := removed._replace(paused=False)):
                entry.changed(**removed.details, lock_stays=True)
            raise CronceError(f"{job!r} has just come back into use, so its lock stays")
        entry.changed(**removed.details)
    return removed
