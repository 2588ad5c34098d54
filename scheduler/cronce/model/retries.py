"""What follows an attempt: another one, or a closed lock for a while. Any node reaches the same answer."""

import math

from cronce.model.claim import Attempt, is_firing
from cronce.model.run import FINE, Count, Kind, Retry, RunState
from cronce.model.spec import Spec

MOST_LOSSES = 3
AUTO_GUARD = 5.0
_LONGEST_BACKOFF = 86400.0


def next_attempt(
    spec: Spec,
    attempt: Attempt,
    state: RunState,
    *,
    batched: bool = False,
    after: float | None = None,
    is_final: bool = False,
) -> Retry | None:
    """`after` and `is_final` are what the job asked for."""
    if state in FINE:
        return None
    if state is RunState.LOST:
        if attempt.item and attempt.item.lease:
            return None  # It is for one node, and moves nowhere.
        # Listing a fan-out's items has no side effects of the job's.
        by_default = attempt.fans_out or attempt.kind is Kind.ITEM
        # A firing is a slot, which starts at most once.
        by_default |= attempt.kind is Kind.MESSAGE and not is_firing(attempt.kind, attempt.inputs)
        reruns = spec.on_lost == "rerun" if spec.on_lost else by_default
        return Retry(0, Count.LOSSES) if reruns and attempt.losses + 1 < MOST_LOSSES else None
    if batched:
        return Retry(after or 0, None)  # Even if it is final: only a call of its own shows for which.
    if state is RunState.CANCELLED or is_final or attempt.failures >= spec.retries:
        return None
    if after is not None:
        return Retry(after, Count.FAILURES)
    growth = math.exp(min(attempt.failures * math.log(spec.retry_backoff), 50))
    return Retry(min(spec.retry_delay * growth, max(spec.retry_delay, _LONGEST_BACKOFF)), Count.FAILURES)


def follows_failure(attempt: Attempt) -> bool:
    """Its number does not say so: a lost node raises that too, as does the backfill of a slot that ran."""
    if attempt.failures or attempt.kind is Kind.RETRY:
        return True
    # Nothing counts the failure of its batch, or those before it was queued again. A hand-back looks alike.
    return attempt.kind is Kind.MESSAGE and attempt.number > attempt.losses + 1


def guard_until(drift_guard: float | None, ended: float, next_arrival: float | None) -> float | None:
    """`drift_guard` is None for `auto`, which never costs a slot."""
    if drift_guard is not None:
        return ended + drift_guard if drift_guard else None
    until = min(ended + AUTO_GUARD, next_arrival or math.inf)
    return until if until > ended else None
