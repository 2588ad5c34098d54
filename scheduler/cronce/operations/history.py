"""Lists of runs."""

from collections.abc import Sequence
from datetime import UTC, datetime

from cronce.errors import UsageError
from cronce.model.run import Run, RunState
from cronce.operations.lookup import job_named, text
from cronce.store.database import Store
from cronce.text import did_you_mean, iso

MOST_RUNS = 1_000_000


async def history(
    store: Store,
    job: str | None = None,
    limit: int = 20,
    *,
    states: Sequence[str] = (),
    items: bool = True,
    since: datetime | None = None,
    key: str | None = None,
    node: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> list[Run]:
    """Newest first. `items` is whether to include those of fan-outs.

    `start` and `end` are a range of slots, with both included. Naive times are UTC.
    """
    if not 1 <= limit <= MOST_RUNS:
        raise UsageError(f"the limit is {limit}, and must be from 1 to {MOST_RUNS:,}")
    wanted = [_state_named(state) for state in states]
    name = None if job is None else text(job, "a job's name")
    key = None if key is None else text(key, "a key")
    node = None if node is None else text(node, "a node's name")
    start, end = _moment(start, "start"), _moment(end, "end")
    if start and end and end < start:
        raise UsageError(f"the range ends at {iso(end)}, before it starts at {iso(start)}; swap them")
    records = await store.runs.recent(
        name, limit, items=items, states=wanted, since=since, key=key, node=node, slots=(start, end)
    )
    # The history of a job that was forgotten is still there to be filtered.
    if name and not records and not await store.runs.recent(name, 1):
        await job_named(store, name)
    return records


def _moment(given: object, which: str) -> datetime | None:
    if given is None:
        return None
    if not isinstance(given, datetime) or not 1970 <= given.year < 2400:
        shown = given.isoformat() if isinstance(given, datetime) else repr(given)[:80]
        raise UsageError(f"the {which} of the range is {shown}, and must be a datetime from 1970 to 2399")
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def _state_named(name: str) -> RunState:
    names = [state.value for state in RunState]
    if name not in names:
        raise UsageError(f"{name!r} is no state; use {', '.join(names)}.{did_you_mean(name, names)}")
    return RunState(name)
