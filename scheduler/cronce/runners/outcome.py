"""How a run ended, as the node learns it."""

import time
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Outcome:
    state: str
    """It is `skipped`, with a `reason`, if the job said that there was nothing to do."""
    started: float
    """On the monotonic clock, like `ended`."""
    ended: float
    reason: str | None = None
    exit_code: int | None = None
    output: dict[str, Any] | None = None
    result: str | None = None
    """A listing's items, or else the result of a run that succeeded, as JSON.

    If a result was dropped, `reason` says why.
    """
    unstarted: bool = False
    """The job's own code never began, for a cause in the node. It is `lost` for that `reason`."""
    retry_after: float | None = None
    """It failed, and asks that the next attempt wait at least this many seconds."""
    final: bool = False
    """It failed, and another attempt would not help."""


def never_started(cause: str) -> Outcome:
    now = time.monotonic()
    return Outcome("lost", now, now, cause, unstarted=True)
