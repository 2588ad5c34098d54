"""The state of jobs."""

from functools import lru_cache

from cronce.operations.lookup import job_named
from cronce.operations.runs import progress
from cronce.schedule.slots import Schedule
from cronce.schedule.words import describe
from cronce.store.claims import Claim
from cronce.store.connection import Doc
from cronce.store.database import Store

_FIELDS = (
    *("status", "owner", "version", "slot", "next_slot", "paused", "last_state", "condition", "description"),
    *("last_owner", "locked_at", "guard_until", "waits_for", "last_success_at", "failing_since"),
)
_describe = lru_cache(maxsize=4096)(describe)


async def status(store: Store, search: str = "", offset: int = 0, limit: int | None = None) -> Doc:
    """`jobs`, failing, late and running ones first; `counts` of all that match, by condition; and `now`."""
    now = await store.now()
    page = await store.jobs.page(search, now, offset, limit)
    return {"jobs": [await _view(store, lock) for lock in page["jobs"]], "counts": page["counts"], "now": now}


async def job(store: Store, name: str) -> Doc:
    """A row of `status`, with the job's published keys as `spec`."""
    lock = await job_named(store, name)
    page = await store.jobs.page("", await store.now(), 0, 1, only=name)
    return await _view(store, next(iter(page["jobs"]), lock)) | {"spec": lock["spec"]}


def schedule_in_words(spec: Doc) -> str:
    if spec.get("enabled") is False:
        return "disabled"
    if spec.get("after"):
        return f"after {spec['after']}"
    return _describe(Schedule.from_spec(spec))


async def _view(store: Store, lock: Doc) -> Doc:
    view: Doc = {"job": lock["_id"]} | {key: lock.get(key) for key in _FIELDS}
    view["schedule"] = schedule_in_words(lock["spec"])
    view["run_id"] = Claim.of_lock(lock).run_id if "run" in lock else None
    view["progress"] = None
    if lock.get("waits_for") == "items" and (record := await store.runs.get(view["run_id"])):
        view["progress"] = await progress(store, record)
    return view
