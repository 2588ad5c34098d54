"""How a run ended, as the node learns it."""

import time
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Outcome:
    state: str
    started: float
    """On the monotonic clock, like `ended`."""
    ended: float
    reason: str | None = None
    exit_code: int | None = None
    output: dict[str, Any] | None = None
    result: str | None = None
    unstarted: bool = False
    """The job's own code never began, for a cause in the node. It is `lost` for that `reason`."""


def never_started(cause: str) -> Outcome:
    now = time.monotonic()
    return Outcome("lost", now, now, cause, unstarted=True)
