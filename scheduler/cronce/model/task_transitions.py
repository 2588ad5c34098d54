"""All that can happen to a task. docs/design.md draws it.

As in lock_transitions.py, a transition is a value whose `FROM` and `TO` are the states that it joins,
and the store has one guarded write for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cronce.model.claim import NO_INPUTS, Claim, Inputs, Item
from cronce.model.run import FAILURES, Count, Kind, RunState
from cronce.model.task import GroupPlace, Selection, Task, TaskState

HELD, BLOCKED, PENDING = TaskState.HELD, TaskState.BLOCKED, TaskState.PENDING
READY, RUNNING, SET_ASIDE, DONE = TaskState.READY, TaskState.RUNNING, TaskState.SET_ASIDE, TaskState.DONE


# A task is accepted.


@dataclass(frozen=True, slots=True)
class Add:
    """Refused if its id is known, or its job has seen its key."""

    id: str
    job: str
    kind: Kind
    at: datetime
    inputs: Inputs = NO_INPUTS
    slot: datetime | None = None
    """By default `at`, like `ready_at`."""
    ready_at: datetime | None = None
    key: str | None = None
    work: str | None = None
    turn: int = 0
    priority: int = 0
    place: GroupPlace | None = None
    item: Item | None = None
    inherits_from: str | None = None
    """For an item: the task with its run's payload and parent, which are stored once."""
    skipped_until: datetime | None = None
    """For a slot that does not run, and is stored only so that no other node adds it: when it expires."""

    @property
    def state(self) -> TaskState:
        if self.kind is Kind.SLOT:
            return DONE if self.skipped_until else READY
        if self.kind is Kind.MESSAGE:
            return BLOCKED if self.place else READY
        return HELD if self.kind is Kind.ITEM else PENDING


# It comes within a node's reach.


@dataclass(frozen=True, slots=True)
class Promote:
    """The first task of each group that has no head becomes its head."""

    FROM, TO = (BLOCKED,), READY
    at: datetime


@dataclass(frozen=True, slots=True)
class ReleaseItems:
    """Their fan-out's list is sealed."""

    FROM, TO = (HELD,), READY
    job: str
    run_id: str
    at: datetime


@dataclass(frozen=True, slots=True)
class HoldItems:
    """Their fan-out has given way. Not even a claim that is on its way can start them now."""

    FROM, TO = (READY,), HELD
    job: str
    run_id: str


@dataclass(frozen=True, slots=True)
class SendToLock:
    """Messages for a job that fans out or has a shared `lock` run under its lock, one at a time.

    So do the runs that still wait when `overlap: allow` is taken off.
    """

    FROM, TO = (READY,), PENDING
    ids: Sequence[str]


@dataclass(frozen=True, slots=True)
class Dispatch:
    """With `overlap: allow` it has had its job's lock only to number its attempt, and runs as a message."""

    FROM, TO = (PENDING,), READY
    id: str
    attempts: int
    """Of its work, so far."""
    turn: int


# An attempt begins.


@dataclass(frozen=True, slots=True)
class ClaimTasks:
    """Numbers the attempt, of those that are due."""

    FROM, TO = (READY,), RUNNING
    ids: Sequence[str]
    due_by: datetime
    seats: Sequence[int] = ()
    """With `max_parallel`, one for each task. A seat admits one holder."""
    items: bool = True
    """Whether items may be among them."""
    fences: Sequence[int] = ()
    """With `overlap: allow`, one for each task."""
    stranded: bool = False
    """They are items for other nodes, and are claimed only to be recorded as lost."""


@dataclass(frozen=True, slots=True)
class AddClaimed:
    """Firings, by the node that has decided their slots and has places for them. Refused like `Add`."""

    TO = RUNNING
    tasks: Sequence[Add]


@dataclass(frozen=True, slots=True)
class HandBack:
    """Claimed, and never started. The attempt's number is spent, since recovery may be recording it."""

    FROM, TO = (RUNNING,), READY
    claims: Sequence[Claim]


@dataclass(frozen=True, slots=True)
class PutBack:
    """Claimed ahead of a place, and not needed. It was never an attempt, so its number is free again."""

    FROM, TO = (RUNNING,), READY
    claims: Sequence[Claim]


@dataclass(frozen=True, slots=True)
class Seize:
    """Recovery is about to write off what these leases held, so a late hand-back must not free it."""

    FROM = (RUNNING,)
    leases: Sequence[str]


# An attempt ends. These name no task, so that tasks which end alike can share a write. Each holds only
# while the claim that it is written with does.


@dataclass(frozen=True, slots=True)
class RetryLater:
    """On the next node, and in a call of its own. A pending task's retries are its lock's business."""

    FROM, TO = (RUNNING,), READY
    outcome: RunState
    ready_at: datetime
    counts_as: Count | None


@dataclass(frozen=True, slots=True)
class Finish:
    FROM, TO = (RUNNING, PENDING), DONE
    outcome: RunState
    at: datetime
    expires_at: datetime


@dataclass(frozen=True, slots=True)
class SetAside:
    FROM, TO = (RUNNING, PENDING), SET_ASIDE
    outcome: RunState
    at: datetime


AnyEnd = RetryLater | Finish | SetAside


def end(kind: Kind, outcome: RunState, at: datetime, expires_at: datetime) -> Finish | SetAside:
    """After its last attempt."""
    if outcome in FAILURES and kind in (Kind.MESSAGE, Kind.ITEM):
        return SetAside(outcome, at)
    return Finish(outcome, at, expires_at)


# Somebody steps in.


@dataclass(frozen=True, slots=True)
class RequestCancel:
    """The state stays, until their nodes have stopped them.

    It is also for a slot that is ready and has no record, which the node that claims it then writes.
    """

    FROM = (RUNNING,)
    which: Selection
    reason: str


@dataclass(frozen=True, slots=True)
class CancelWaiting:
    FROM, TO = (BLOCKED, PENDING, READY, SET_ASIDE), DONE
    which: Selection
    at: datetime
    expires_at: datetime


@dataclass(frozen=True, slots=True)
class CancelItems:
    """Those of a cancelled fan-out that have not started."""

    FROM, TO = (HELD, READY), DONE
    which: Selection
    at: datetime
    expires_at: datetime


@dataclass(frozen=True, slots=True)
class Requeue:
    """Gives a message that has ended its attempts anew."""

    FROM, TO = (DONE, SET_ASIDE), READY
    id: str
    at: datetime
    redo: Inputs
    """Who asked, and if it fanned out, which items to run again."""


@dataclass(frozen=True, slots=True)
class RejoinGroup:
    """The same for a message of a group, which goes to the end of it."""

    FROM, TO = (DONE, SET_ASIDE), BLOCKED
    id: str
    at: datetime
    redo: Inputs
    place: GroupPlace


def requeue(task: Task, redo: Inputs, place: GroupPlace | None, now: datetime) -> Requeue | RejoinGroup:
    return RejoinGroup(task.id, now, redo, place) if place else Requeue(task.id, now, redo)


@dataclass(frozen=True, slots=True)
class MarkRedone:
    """A retry has taken over this run's failed items."""

    FROM, TO = (SET_ASIDE,), DONE
    run_id: str


# It goes. A task that is done also expires, with history.


@dataclass(frozen=True, slots=True)
class DiscardItems:
    """Their list was never sealed."""

    FROM = (HELD,)
    job: str
    run_id: str


@dataclass(frozen=True, slots=True)
class Forget:
    """All of a job's tasks, with its lock."""

    FROM = tuple(TaskState)
    job: str
