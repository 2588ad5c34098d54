"""All that is true of a job at once. Its `Condition` is one word, and speaks only of its lock."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from cronce.model.lock import Status
from cronce.model.outlook import Hindrance


class Mark(StrEnum):
    """In the order in which jobs are listed."""

    FAILING = "failing"
    LATE = "late"
    STRANDED = "stranded"
    """No live node would start it."""
    RUNNING = "running"
    WAITING = "waiting"
    """A run or a task of it is yet to start, or to be recovered."""
    PAUSED = "paused"
    CANCELLED = "cancelled"
    """Its last run was."""
    OK = "ok"
    """None of the others is true."""
    DISABLED = "disabled"


_PLACES = {mark: place for place, mark in enumerate(Mark)}


class Traits(NamedTuple):
    """As much of a lock as its marks need. Most jobs have the same."""

    enabled: bool = True
    failing: bool = False
    late: bool = False
    paused: bool = False
    cancelled: bool = False
    status: Status = Status.IDLE
    """One that is reserved for a slot to come is idle."""
    waits_for_items: bool = False
    lease: str | None = None
    task: bool = False
    """Its run is a task's, which is `pending` meanwhile."""


class Circumstances(NamedTuple):
    """What the lock does not say."""

    hindrance: Hindrance | None = None
    is_interrupted: bool = False
    """Its lock says that it runs, on a node that is gone."""
    running: int = 0
    """Of its tasks, those that run without the lock on a live node."""
    has_waiting_tasks: bool = False


def marks_of(traits: Traits, around: Circumstances) -> tuple[Mark, ...]:
    # While a fan-out's items run, its lock waits only in name.
    lock_waits = traits.status is Status.WAITING and not (traits.waits_for_items and around.running)
    truths = {
        Mark.FAILING: traits.failing,
        Mark.LATE: traits.late,
        Mark.STRANDED: around.hindrance is not None,
        Mark.RUNNING: around.running > 0 or (traits.status is Status.RUNNING and not around.is_interrupted),
        Mark.WAITING: lock_waits or around.is_interrupted or around.has_waiting_tasks,
        Mark.PAUSED: traits.paused,
        Mark.CANCELLED: traits.cancelled,
        Mark.DISABLED: not traits.enabled,
    }
    return tuple(mark for mark, is_true in truths.items() if is_true) or (Mark.OK,)


def place_of(marks: Collection[Mark]) -> int:
    """A job that is switched off needs no attention, unless it still runs."""
    if Mark.DISABLED in marks and Mark.RUNNING not in marks:
        return _PLACES[Mark.DISABLED]
    return min(_PLACES[mark] for mark in marks)
