"""What the dashboard shows beyond the other operations."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice

from cronce.model.run import Run, slot_work
from cronce.operations import schedules
from cronce.operations.lookup import job_named
from cronce.schedule.zones import is_zone
from cronce.store.connection import chunks
from cronce.store.database import Store
from cronce.text import utc

_SLOTS_AT_ONCE = 500


async def now(store: Store) -> datetime:
    return await store.now()


async def coming_slots(store: Store, name: str, count: int) -> list[datetime]:
    lock, moment = await job_named(store, name), await store.now()
    own = [utc(slot) for slot in islice(lock.spec.schedule.slots_after(moment.timestamp()), count)]
    return sorted({*own, *(each.slot for each in await schedules.coming(store, name, None, count))})[:count]


async def runs_of_slots(store: Store, job: str, slots: Sequence[datetime]) -> dict[datetime, Run]:
    """The last record of each that has one."""
    found: dict[str, Run] = {}
    for some in chunks(slots, _SLOTS_AT_ONCE):
        found |= await store.runs.latest_of([slot_work(job, slot) for slot in some])
    return {run.slot: run for run in found.values()}


async def lost_runs(store: Store, within: timedelta, most: int) -> list[Run]:
    """Newest first."""
    return await store.overview.lost_since(await store.now() - within, most)


async def zones(store: Store, names: Sequence[str]) -> dict[str, str]:
    locks = await store.jobs.read(names) if names else []
    return {lock.job: lock.spec.schedule.timezone for lock in locks if is_zone(lock.spec.schedule.timezone)}
