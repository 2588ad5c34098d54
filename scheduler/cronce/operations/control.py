"""Pausing, cancelling and forgetting."""

import getpass
import socket
from datetime import timedelta

from cronce.errors import CronceError, UsageError
from cronce.operations.lookup import job_named, members_of, not_found, text
from cronce.store.claims import Claim
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.store.tasks import WAITING, Finish, Selection

# Only nodes know `cluster.history`, so what is ended from outside is kept for its default.
_KEPT = timedelta(days=30)


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "somebody"
    return f"{user}@{socket.gethostname()}"


async def set_paused(store: Store, job: str | None, paused: bool, by: str) -> int:
    """One job, or all. Returns how many changed."""
    if job is not None:
        await job_named(store, job)
    changed = await store.jobs.set_paused(job, paused, by)
    await store.doorbell.ring()
    return changed


async def cancel(store: Store, target: str, by: str, *, queued: bool = False) -> int:
    """A job's runs, one run, or one task. Returns how many were told to stop.

    With `queued`, also all of a job's tasks that wait or are set aside.
    """
    reason = f"cancelled by {by}"
    if lock := await store.jobs.get(text(target, "a job's name or a run's id")):
        # The lock's own task, and its items, go with its run.
        tasks = Selection(job=target, other_than=lock.get("run", {}).get("task"))
        count = await _cancel_tasks(store, tasks, reason, waiting=queued)
        count += await _cancel_lock(store, await store.jobs.get(target) or lock, reason)
    else:
        count = await _cancel_one(store, target, reason)
    await store.doorbell.ring()
    return count


async def _cancel_one(store: Store, target: str, reason: str) -> int:
    work = target.rpartition(".")[0]
    task = await store.tasks.get(target) or await store.tasks.get(work)
    record = await store.runs.get(target)
    # A run that has only just started, or waits to, has no record yet.
    lock = await store.jobs.get((task or record or {}).get("job") or work.partition("@")[0])
    if lock and "run" in lock:
        claim = Claim.of_lock(lock)
        if claim.task == target or claim.run_id.rpartition(".")[0] == work:
            return await _cancel_lock(store, lock, reason)
    if task is None and record is None:
        raise await not_found(store, "job, run or task", target)
    return await _cancel_tasks(store, Selection(task=task["_id"]), reason, waiting=True) if task else 0


async def _cancel_lock(store: Store, lock: Doc, reason: str) -> int:
    return int(lock["status"] != "idle" and await store.locks.request_cancel(lock, reason))


async def _cancel_tasks(store: Store, which: Selection, reason: str, *, waiting: bool) -> int:
    count, now = 0, await store.now()
    finish = Finish("cancelled", now, expires_at=now + _KEPT)
    while waiting and (some := await store.tasks.cancel_waiting(which, (*WAITING, "set_aside"), finish)):
        count += some
    return count + await store.tasks.cancel_running(which, reason)


async def forget(store: Store, job: str) -> None:
    """Remove the lock and the tasks of a job that no node declares. Its history stays until it expires."""
    lock, members = await job_named(store, job), await members_of(store)
    if declaring := sorted({lease["name"] for digest in lock["seen"] for lease in members.knowing(digest)}):
        raise UsageError(
            f"{job!r} is still declared by {', '.join(declaring)}; remove it from their YAML first"
        )
    live = {lease["_id"] for lease in members.live}
    busy = {lock.get("lease")} | {task["lease"] for task in await store.tasks.listing("running", job, 10_000)}
    if busy & live:
        raise CronceError(f"{job!r} is still running; wait for that, or use `cronce cancel`")
    while await store.tasks.delete_some(job):
        pass
    now = await store.now()
    await store.runs.abandon(job, "its job was forgotten", now, now + _KEPT)
    if not await store.jobs.delete(lock):
        raise CronceError(f"{job!r} has just come back into use, so its lock stays")
