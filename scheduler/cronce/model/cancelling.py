"""Which attempts belong to one run, so that a cancel stops that run and no later one.

A retry by hand, a backfill and a message that is queued again all number their attempts on from the last.
"""

from collections.abc import Iterable
from typing import NamedTuple

from cronce.model.claim import Attempt
from cronce.model.run import DID_NOT_START, FAILURES, FINE, Run, RunState
from cronce.model.task import Task, TaskState


class OpenTask(NamedTuple):
    task: Task
    retries: int
    """Its failures and losses since it was last queued."""


class UnderWay(NamedTuple):
    """A run that has not ended for good, or has left its task set aside."""

    number: int
    """Of the attempt to come, if one waits, or else of the latest."""
    retries: int = 0
    task: str | None = None
    requested_by: str | None = None


def under_lock(attempt: Attempt, its_task: OpenTask | None) -> UnderWay:
    """A message may have made attempts before it needed the lock."""
    retries = attempt.failures + attempt.losses + (its_task.retries if its_task else 0)
    return UnderWay(attempt.number, retries, attempt.task, attempt.inputs.requested_by)


def as_task(found: OpenTask) -> UnderWay:
    task = found.task
    number = task.attempt + (task.state not in (TaskState.RUNNING, TaskState.SET_ASIDE))
    return UnderWay(number, found.retries, task.id, task.inputs.requested_by)


def includes(run: UnderWay, number: int, history: Iterable[Run]) -> bool:
    """Whether it is the run that the attempt with this number is part of. `history` is that of its work."""
    since = [record for record in history if number <= record.attempt <= run.number]
    if number > run.number or any(record.state in FINE for record in since):
        return False
    earlier = [record for record in since if record.attempt < run.number]
    if any(record.task != run.task for record in earlier):
        return False
    if any(_is_blameless(record) and record.requested_by != run.requested_by for record in earlier):
        return False
    # Not by what each record says was to follow: release 1 does not, and a wait can be cancelled.
    counted = [record for record in earlier if not _is_blameless(record)]
    return len(counted) <= run.retries and all(record.state in FAILURES for record in counted)


def _is_blameless(record: Run) -> bool:
    """Another attempt followed it, without using up a retry."""
    if record.state is RunState.LOST:
        return (record.reason or "").startswith(DID_NOT_START)
    return record.batch is not None
