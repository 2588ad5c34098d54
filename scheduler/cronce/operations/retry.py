"""Running something again, as its next numbered attempt."""

from cronce.errors import CronceError, NotFoundError, UsageError
from cronce.operations.lookup import text
from cronce.operations.submit import enabled_job
from cronce.store.claims import Claim, run_id_of
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.store.tasks import new_task
from cronce.text import iso

_CARRIED = ("payload", "parent", "parent_run_id", "node", "list", "redo", "size", "total")


async def retry(store: Store, target: str) -> str:
    """A run or a task. Of a fan-out, only the failed items are redone. Returns the task's id."""
    record = await store.runs.get(text(target, "a run's id"))
    task = await store.tasks.get(record.get("task", "") if record else target)
    if task and task["kind"] == "item":
        raise UsageError(f"that is one item of a fan-out; retry its run, {task['parent_run_id']}")
    if task and task["kind"] == "message":
        await enabled_job(store, task["job"])
        await _requeue(store, task)
        await store.doorbell.ring()
        return str(task["_id"])
    if task and not record and task["state"] == "pending":
        raise CronceError(f"the task {target} is still queued or running")
    record = record or (await store.runs.get(run_id_of(task)) if task else None)
    if record is None:
        raise NotFoundError(f"there is no run {target!r}; `cronce history` lists them")
    return await _run_again(store, record)


async def retry_set_aside(store: Store, job: str) -> list[str]:
    """All of a job's queue messages that are out of attempts. Returns their ids."""
    await enabled_job(store, job)
    ids = await store.tasks.set_aside_messages(job)
    for task_id in ids:
        if (task := await store.tasks.get(task_id)) and task["state"] == "set_aside":
            await _requeue(store, task)
    await store.doorbell.ring()
    return ids


async def _requeue(store: Store, task: Doc) -> None:
    fields = _redo(await store.runs.get(run_id_of(task)) or {})
    if "group" in task:
        fields |= (await store.groups.places(task["job"], task["group"], 1))[0]
    if not await store.tasks.requeue(task, await store.now(), fields):
        raise CronceError(f"the task {task['_id']} is still queued or running")


async def _run_again(store: Store, record: Doc) -> str:
    lock, work = await enabled_job(store, record["job"]), record["_id"].rpartition(".")[0]
    if record["count"] > 1:
        raise UsageError(
            f"that record stands for {record['count']:,} slots; to run them, use `cronce backfill "
            f"{record['job']} --from {iso(record['slot'])} --to {iso(record['last_slot'])}`"
        )
    if "run" in lock and Claim.of_lock(lock).run_id.rpartition(".")[0] == work:
        raise CronceError(f"{record['_id']} is still running, or has an attempt to come")
    record = await store.runs.get(f"{work}.{await store.runs.last_attempt(work)}") or record
    origin = await store.tasks.get(record["task"]) if "task" in record else {}
    if origin is None:
        raise UsageError(f"what {record['_id']} was given has expired from history; start a new run instead")
    fields = {key: origin[key] for key in _CARRIED if key in origin} | _redo(record)
    now = await store.now()
    # Named after the attempt that it follows, so that asking twice runs it once.
    task = new_task(
        f"retry-{record['_id']}",
        record["job"],
        "retry",
        "pending",
        now,
        slot=record["slot"],
        work=work,
        **fields,
    )
    # One that was cancelled before it ran does not count.
    while await store.tasks.add([task]):
        known = await store.tasks.get(task["_id"]) or {}
        if known.get("outcome") != "cancelled":
            break
        task["_id"] += "+"
    await store.doorbell.ring()
    return str(task["_id"])


def _redo(record: Doc) -> Doc:
    if "failed" not in record:
        return {}
    if not record["failed"]:
        raise UsageError(f"all the items of {record['_id']} succeeded; to run them again, start a new run")
    return {"redo": record["_id"], "size": record["failed"], "total": record["total"]}
