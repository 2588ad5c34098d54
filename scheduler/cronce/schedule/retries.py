"""What follows an attempt: another one, or a closed lock for a while. Any node reaches the same answer."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

FAILURES = frozenset({"failed", "timed_out", "lost", "missed"})
MOST_LOSSES = 3
AUTO_GUARD = 5.0
_LONGEST_BACKOFF = 86400.0


class Retry(NamedTuple):
    delay: float
    counts_as: str | None
    """`failures`, `losses`, or None where the batch that it was in takes the blame."""


def next_attempt(
    spec: Mapping[str, Any],
    state: str,
    tally: Mapping[str, Any],
    *,
    reruns_if_lost: bool,
    batched: bool = False,
) -> Retry | None:
    """`tally` has the `failures` and `losses` before this attempt."""
    if state == "lost":
        rerun = spec["on_lost"] == "rerun" if spec.get("on_lost") else reruns_if_lost
        return Retry(0, "losses") if rerun and tally.get("losses", 0) + 1 < MOST_LOSSES else None
    if state == "succeeded":
        return None
    if batched:
        return Retry(0, None)
    failures = tally.get("failures", 0)
    if state == "cancelled" or failures >= spec.get("retries", 0):
        return None
    first, backoff = spec.get("retry_delay", 10.0), spec.get("retry_backoff", 2.0)
    growth = math.exp(min(failures * math.log(backoff), 50))
    return Retry(min(first * growth, max(first, _LONGEST_BACKOFF)), "failures")


def guard_until(drift_guard: float | None, ended: float, next_arrival: float | None) -> float | None:
    """`drift_guard` is None for `auto`, which never costs a slot."""
    if drift_guard is not None:
        return ended + drift_guard if drift_guard else None
    until = min(ended + AUTO_GUARD, next_arrival or math.inf)
    return until if until > ended else None


def follows(when: str, state: str) -> bool:
    return when == "always" or (state == "succeeded" if when == "success" else state in FAILURES)
