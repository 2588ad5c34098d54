"""What ran where in a range of time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from cronce.errors import UsageError
from cronce.model.listing import Cursor, Filter
from cronce.model.run import RunBrief
from cronce.operations.history import check_job, checked_for_runs, place_of
from cronce.operations.paging import Listed, check_limit, cursor_text, read_cursor
from cronce.store.database import Store

# A burst can fill several pages with one moment, and each needs a range that is not empty.
_OVERLAP = timedelta(seconds=1)
_MOST_LONG_RUNS = 200


@dataclass(frozen=True, slots=True)
class Timeline:
    runs: list[RunBrief]
    """Newest first. Each has a node and a start."""
    since: datetime
    until: datetime
    next: str | None
    """A cursor, which leads to the earlier ones."""


async def timeline(store: Store, which: Filter, most: int, cursor: str | None = None) -> Timeline:
    """The runs and items that were on a node at any time in the range, which ends now unless it says.

    Of more than `most` it has the newest, and `since` is moved up to them. Besides those it then has the
    runs that had been going on longest by that time, which come again on the page where they began.
    """
    check_limit(most)
    which, given = checked_for_runs(which), read_cursor(Listed.TIMELINE, cursor)
    if (since := which.start) is None:
        raise UsageError("the timeline's range has no start; give it one")
    until = which.end or max(since, await store.now())
    after = Cursor(given.place) if given else None
    runs = await store.timeline.read(which, since, until, most + 1, after)
    if not runs:
        await check_job(store, which.job)
    if after and after.place.at > since:
        until = min(until, after.place.at + _OVERLAP)
    if len(runs) <= most:
        return Timeline(runs, since, until, None)
    last = place_of(runs[most - 1])
    since = min(max(since, last.at), until)
    going_on = await store.timeline.longest_at(which, since, min(most, _MOST_LONG_RUNS))
    earlier = [run for run in reversed(going_on) if place_of(run) < last]
    return Timeline(runs[:most] + earlier, since, until, cursor_text(Listed.TIMELINE, Cursor(last)))
