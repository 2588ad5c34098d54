"""The state of jobs."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from cronce.model.condition import Condition, condition_of
from cronce.model.lock import Lock, WaitsFor
from cronce.model.spec import Spec
from cronce.operations.lookup import job_named
from cronce.operations.runs import Progress, progress
from cronce.schedule.words import describe
from cronce.store.database import Store

_describe = lru_cache(maxsize=4096)(describe)


@dataclass(frozen=True, slots=True)
class JobStatus:
    lock: Lock
    condition: Condition
    schedule: str
    """In words."""
    progress: Progress | None


@dataclass(frozen=True, slots=True)
class StatusPage:
    jobs: list[JobStatus]
    """Failing, late and running ones first."""
    counts: dict[Condition, int]
    """Of all that match, in the order in which jobs are listed."""
    now: datetime


async def status(store: Store, search: str = "", offset: int = 0, limit: int | None = None) -> StatusPage:
    now = await store.now()
    page = await store.jobs.page(search, now, offset, limit)
    return StatusPage([await _status_of(store, *listed) for listed in page.locks], page.counts, now)


async def job(store: Store, name: str) -> JobStatus:
    lock = await job_named(store, name)
    return await _status_of(store, lock, condition_of(lock, await store.now()))


def schedule_in_words(spec: Spec) -> str:
    if not spec.enabled:
        return "disabled"
    return f"after {spec.after}" if spec.after else _describe(spec.schedule)


async def progress_of_items(store: Store, lock: Lock) -> Progress | None:
    """While the lock waits for them."""
    if lock.claim and lock.waits_for is WaitsFor.ITEMS and (run := await store.runs.get(lock.claim.run_id)):
        return await progress(store, run)
    return None


async def _status_of(store: Store, lock: Lock, condition: Condition) -> JobStatus:
    items = await progress_of_items(store, lock)
    return JobStatus(lock, condition, schedule_in_words(lock.spec), items)
