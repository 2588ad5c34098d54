"""A job's lock. It is also the job's cursor through its slots, and holds its definition and its health."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from cronce.model.claim import Claim
from cronce.model.run import Passed, RunState
from cronce.model.spec import FormerSpec, Spec


class Status(StrEnum):
    IDLE = "idle"
    RUNNING = "running"
    """A lease holds it."""
    WAITING = "waiting"
    """A run is under way, and no lease holds it. Any node moves it on."""


class WaitsFor(StrEnum):
    RETRY = "retry"
    TURN = "turn"
    """In line for a shared `lock`."""
    ITEMS = "items"


@dataclass(frozen=True, slots=True)
class FanOut:
    """As much of the one that has a lock as a decision to claim its items needs."""

    suits_any_job: bool = False
    halted: bool = False
    """It is cancelled, or has given way."""
    each_node: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class LockHead:
    """As much of a lock as a decision to claim it needs. A burst reads thousands at once."""

    job: str
    definition: str
    """The digest of the winning one."""
    status: Status = Status.IDLE
    version: int = 0
    """Raised by each claim. It is the fencing token."""
    token: str | None = None
    """Of the latest claim."""
    lease: str | None = None
    next_slot: datetime | None = None
    """The cursor: the first slot that has not been dealt with."""
    last_decided: datetime | None = None
    """The last slot that was claimed, reserved or passed over."""
    behind: bool = False
    """The latest run was working through a backlog."""
    slots_wait: bool = False
    """The latest run was a task's, and no slot was overdue as it began. Those owed since wait for it."""
    fan_out: FanOut | None = None
    passed: Passed | None = None
    """The latest slots that did not run."""
    locked_at: datetime | None = None
    ended_at: datetime | None = None
    guard_until: datetime | None = None
    paused: bool = False
    paused_at: datetime | None = None
    resumed_at: datetime | None = None


class DueLock(NamedTuple):
    """As much of a lock as its place in line needs. An overloaded node reads thousands every second."""

    job: str
    definition: str
    version: int
    status: Status
    paused: bool
    next_slot: float
    waiting_since: float
    """The first slot for which it found no node, even if that has been recorded as missed."""
    free_at: float
    """When its last run ended, or its drift guard does."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Health:
    """What condition.py judges."""

    job: str
    created_at: datetime
    last_success_at: datetime | None = None
    last_skip_at: datetime | None = None
    """When a run last found nothing to do. That keeps a job from being late, and makes no failure good."""
    failing_since: datetime | None = None
    given_up_at: datetime | None = None
    """When a run was last cancelled after a failed attempt."""
    paused: bool = False
    resumed_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Lock(LockHead):
    spec: Spec
    former: tuple[FormerSpec, ...] = ()
    """Oldest first."""
    health: Health
    description: str = ""
    seen: tuple[str, ...] = ()
    """The digests of its definitions, in the order in which the cluster first met them."""
    claim: Claim | None = None
    """Unless it is idle."""
    waits_for: WaitsFor | None = None
    ready_at: datetime | None = None
    slot: datetime | None = None
    """Of the latest claim."""
    owner: str | None = None
    last_owner: str | None = None
    last_state: RunState | None = None
    paused_by: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitingLock(LockHead):
    spec: Spec
    claim: Claim
    waits_for: WaitsFor
    ready_at: datetime
    last_owner: str | None = None
    holds: str | None = None
    """The shared lock, which only a fan-out keeps while it waits."""
    gave_way: bool = False
    """It is a fan-out that has to wait for its shared lock again, since `ready_at`."""


@dataclass(frozen=True, slots=True)
class Follower:
    """A job of a pipeline, as its lock has it."""

    job: str
    definition: str
    spec: Spec


@dataclass(frozen=True, slots=True)
class Owing:
    """History that a move of the cursor left in the lock, and that is yet to be copied to the runs."""

    job: str
    spec: Spec
    records: tuple[Passed, ...]
