"""A run: how an attempt ends, and its record in history."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any


class RunState(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    LOST = "lost"
    SKIPPED = "skipped"
    MISSED = "missed"


FAILURES = frozenset({RunState.FAILED, RunState.TIMED_OUT, RunState.LOST, RunState.MISSED})
FINE = frozenset({RunState.SUCCEEDED, RunState.SKIPPED})
"""Of an attempt, which is `skipped` if it found nothing to do."""
CANCELLED_WHILE_WAITING = "cancelled while it waited"
DID_NOT_START = "it did not start"
"""How the reason begins for a run that was handed back."""


class Kind(StrEnum):
    """What a run is for. All but a slot are tasks, and with `overlap: allow` a slot is one too."""

    SLOT = "slot"
    TRIGGER = "trigger"
    BACKFILL = "backfill"
    RETRY = "retry"
    FOLLOWER = "follower"
    MESSAGE = "message"
    SPLIT = "split"
    ITEM = "item"


@dataclass(frozen=True, slots=True)
class Output:
    """The first and the last of what a run wrote. `length` counts all of it."""

    head: str
    tail: str
    length: int
    kept: int = 0
    """With `output.keep`: pieces go on from the head to this position. They are stored in their own time."""


@dataclass(frozen=True, slots=True)
class OutputPiece:
    run_id: str
    start: int
    """In characters."""
    text: str


class Count(StrEnum):
    FAILURES = "failures"
    LOSSES = "losses"


@dataclass(frozen=True, slots=True)
class Retry:
    delay: float
    counts_as: Count | None
    """None where it is not to blame, but its batch or its node."""


class Sequel(StrEnum):
    """What follows an attempt that did not succeed, if not a `Retry`."""

    NOTHING = "nothing"
    HAND_BACK = "hand_back"
    """It never began, for a cause in its node, and leaves no record."""


@dataclass(frozen=True, slots=True)
class Ending:
    state: RunState
    finished_at: datetime
    reason: str | None = None
    started_at: datetime | None = None
    exit_code: int | None = None
    output: Output | None = None
    batch: str | None = None
    """Where messages shared a call: the first one's run, which has the output."""
    node: str | None = None
    """Where it ran, if its claim no longer says."""
    total: int | None = None
    """For a fan-out whose list was sealed: the number of its items."""
    failed: int | None = None
    sequel: Retry | Sequel | None = None
    """It is stored with the outcome, so that a node which has an edited job cannot decide otherwise."""
    result: str | None = None
    """JSON."""
    retry_after: float | None = None
    """What the job asked for, like `is_final`. Both go into the sequel, and are not stored."""
    is_final: bool = False


@dataclass(frozen=True, slots=True)
class Sealed:
    """A fan-out's own part is over: its items are all stored. The run goes on until they have ended."""

    total: int
    started_at: datetime | None = None
    output: Output | None = None


Outcome = Ending | Sealed


@dataclass(frozen=True, slots=True)
class Passed:
    """Consecutive slots that were skipped or missed for one reason."""

    slot: datetime
    last_slot: datetime
    count: int
    state: RunState
    reason: str

    def run_id(self, job: str) -> str:
        return run_id(slot_work(job, self.slot), 0)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunBrief:
    """As much of a record as a chart needs."""

    id: str
    job: str
    state: RunState
    slot: datetime
    recorded_at: datetime
    count: int = 1
    node: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    total: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Run(RunBrief):
    """One attempt, or one stretch of slots that were passed over."""

    kind: Kind
    attempt: int
    reason: str | None = None
    exit_code: int | None = None
    fence: int | None = None
    task: str | None = None
    key: str | None = None
    item: Any = None
    parent_run_id: str | None = None
    last_slot: datetime | None = None
    batch: str | None = None
    failed: int | None = None
    origin: str | None = None
    requested_by: str | None = None
    output: Output | None = None
    """Lists of runs are read without it, and without the result."""
    result: str | None = None

    @property
    def work(self) -> str:
        return work_of(self.id)


@lru_cache(maxsize=256)
def _stamp(slot: datetime) -> str:
    return slot.strftime("%Y%m%dT%H%M%SZ")


def slot_work(job: str, slot: datetime) -> str:
    """*Work* is what all the attempts at one slot or task have in common."""
    return f"{job}@{_stamp(slot)}"


def run_id(work: str, attempt: int) -> str:
    return f"{work}.{attempt}"


def work_of(run_id: str) -> str:
    return run_id.rpartition(".")[0]
