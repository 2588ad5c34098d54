"""From "claimed" to "ended": what an outcome leads to, for a message and for a run under a lock alike."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from cronce.model import lock_transitions, task_transitions
from cronce.model.claim import Claim, Ended
from cronce.model.lock import Owing
from cronce.model.lock_transitions import (
    AnyRelease,
    NoteGivenUp,
    NoteMessage,
    Release,
    ReleaseForItems,
    ReleaseForRetry,
)
from cronce.model.retries import next_attempt
from cronce.model.run import FAILURES, Ending, Kind, Outcome, Retry, RunState, Sealed, Sequel
from cronce.model.task_transitions import AnyEnd, HandBack, RetryLater
from cronce.text import utc

# Times on locks and tasks are rounded up to this, so that runs which end together share a write.
_GRAIN = 0.05
_AT_ONCE = Retry(0, None)


@dataclass(frozen=True, slots=True)
class Conclusion:
    claim: Claim
    outcome: Outcome
    lock: AnyRelease | None = None
    task: AnyEnd | HandBack | None = None
    retry: Retry | None = None

    @property
    def is_hand_back(self) -> bool:
        return isinstance(self.task, HandBack) or isinstance(self.lock, lock_transitions.HandBack)


def decided(ended: Ended) -> Ended:
    """With what is to follow it, which stands if its outcome is the first to be stored."""
    claim, ending = ended.claim, ended.outcome
    if not isinstance(ending, Ending) or ending.state is RunState.SUCCEEDED:
        return ended
    if ended.is_handed_back and claim.cancel:
        ending = replace(ending, state=RunState.CANCELLED, reason=claim.cancel, sequel=None)
    elif ended.is_handed_back and ended.announced:
        ending = replace(ending, sequel=_AT_ONCE)  # Its record has to end, which spends the number.
    return replace(ended, outcome=replace(ending, sequel=_sequel(claim, ending)))


def conclude(claim: Claim, outcome: Outcome, expires_at: datetime) -> Conclusion:
    """It rests on the claim and the stored outcome alone, so that any node can repeat it."""
    if isinstance(outcome, Sealed):
        return Conclusion(claim, outcome, ReleaseForItems(claim.claimed_at))
    state, attempt = outcome.state, claim.attempt
    ended = math.ceil(outcome.finished_at.timestamp() / _GRAIN) * _GRAIN
    if (retry := _sequel(claim, outcome)) is Sequel.HAND_BACK:
        if claim.on_lock:
            return Conclusion(
                claim, outcome, lock_transitions.HandBack(min(claim.slot, claim.claimed_at)), retry=_AT_ONCE
            )
        return Conclusion(claim, outcome, task=HandBack([claim]), retry=_AT_ONCE)
    if isinstance(retry, Retry):
        ready_at = utc(ended + retry.delay if retry.delay else ended - _GRAIN)
        if claim.on_lock:
            waiting = ReleaseForRetry(state, ready_at, retry.counts_as)
            return Conclusion(claim, outcome, lock=waiting, retry=retry)
        return Conclusion(claim, outcome, task=RetryLater(state, ready_at, retry.counts_as), retry=retry)
    return Conclusion(
        claim,
        outcome,
        lock_transitions.release(claim, state, ended) if claim.on_lock else None,
        task_transitions.end(attempt.kind, state, utc(ended), expires_at) if attempt.task else None,
    )


def _sequel(claim: Claim, ending: Ending) -> Retry | Sequel:
    if ending.sequel:
        return ending.sequel
    if ending.total is not None or claim.cancel:  # A fan-out's items have had their own retries.
        return Sequel.NOTHING
    if claim.lease is None:  # The lock was waiting, so no attempt of it has failed.
        return Sequel.NOTHING
    retry = next_attempt(
        claim.spec,
        claim.attempt,
        ending.state,
        batched=ending.batch is not None,
        after=ending.retry_after,
        is_final=ending.is_final,
    )
    return retry or Sequel.NOTHING


def finals(conclusions: Iterable[Conclusion]) -> list[tuple[Claim, Ending]]:
    """The runs that are over for good, and so count for followers and health. An item is only part of one."""
    return [
        (each.claim, each.outcome)
        for each in conclusions
        if isinstance(each.outcome, Ending) and not each.retry and each.claim.attempt.kind is not Kind.ITEM
    ]


def cancelled_after_failing(over: Iterable[tuple[Claim, Ending]]) -> list[NoteGivenUp]:
    """The cancel took away the attempts that might have made those failures good."""
    return [
        NoteGivenUp(claim.job, ending.finished_at)
        for claim, ending in over
        if ending.state is RunState.CANCELLED and claim.attempt.failures
    ]


def owed_history(conclusions: Iterable[Conclusion]) -> list[Owing]:
    """What has to be in history before these releases."""
    return [
        Owing(each.claim.job, each.claim.spec, each.lock.recorded)
        for each in conclusions
        if isinstance(each.lock, Release) and each.lock.recorded
    ]


def note_messages(over: Iterable[tuple[Claim, Ending]]) -> list[NoteMessage]:
    """One for each job. Among messages that end together, a failure is the news, and then a success."""
    latest: dict[str, Ending] = {}
    for claim, ending in over:
        if not claim.on_lock and (claim.job not in latest or _outranks(ending, latest[claim.job])):
            latest[claim.job] = ending
    return [NoteMessage(job, ending.state, ending.finished_at) for job, ending in latest.items()]


def _outranks(ending: Ending, earlier: Ending) -> bool:
    hides_a_success = ending.state is RunState.SKIPPED and earlier.state is RunState.SUCCEEDED
    return earlier.state not in FAILURES and not hides_a_success
