"""How much of their rate limits jobs have used."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cronce.model.rate import Rate, parse_rate, wait_for_room
from cronce.store.database import Store


class Usage(NamedTuple):
    rate: Rate
    used: int
    """The starts that count against it now."""
    next_at: datetime | None
    """While it is used up."""


async def usages(store: Store, jobs: Sequence[str]) -> dict[str, Usage]:
    """Of those of these jobs that have a limit."""
    locks = await store.jobs.read(jobs) if jobs else []
    limits = {lock.job: parse_rate(lock.spec.rate_limit) for lock in locks if lock.spec.rate_limit}
    if not limits:
        return {}
    granted, now = await asyncio.gather(*map(store.rates.grants, limits)), await store.now()
    found = {}
    for (job, rate), grants in zip(limits.items(), granted, strict=True):
        used = sum(each.starts for each in grants if (now - each.by).total_seconds() < rate.counts_for)
        wait = wait_for_room(rate, grants, now.timestamp())
        found[job] = Usage(rate, min(used, rate.starts), now + timedelta(seconds=wait) if wait else None)
    return found
