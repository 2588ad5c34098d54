"""Lists of runs."""

from collections.abc import Sequence
from datetime import datetime

from cronce.errors import UsageError
from cronce.model.run import Run, RunState
from cronce.operations.lookup import job_named, text
from cronce.store.database import Store
from cronce.text import did_you_mean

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
) -> list[Run]:
    """Newest first. `items` is whether to include those of fan-outs."""
    if not 1 <= limit <= MOST_RUNS:
        raise UsageError(f"the limit is {limit}, and must be from 1 to {MOST_RUNS:,}")
    wanted = [_state_named(state) for state in states]
    name = None if job is None else text(job, "a job's name")
    key = None if key is None else text(key, "a key")
    records = await store.runs.recent(name, limit, items=items, states=wanted, since=since, key=key)
    if name and not records:
        await job_named(store, name)
    return records


def _state_named(name: str) -> RunState:
    names = [state.value for state in RunState]
    if name not in names:
        raise UsageError(f"{name!r} is no state; use {', '.join(names)}.{did_you_mean(name, names)}")
    return RunState(name)
