"""The audit trail: who changed what, when, and by which face."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from cronce.model.agreement import is_rollback, is_unseen
from cronce.model.lock import Lock

LONGEST_NAME = 128
_JOINERS = "\u200c\u200d"  # Invisible, and part of the spelling in Persian and in Indic scripts.
_MOST_NAMED = 10
_KEPT, _SCHEDULES_KEPT = timedelta(days=365), timedelta(days=30)

Detail = str | int | list[str] | None
"""Never a payload."""


class Via(StrEnum):
    CLI = "cli"
    CLIENT = "client"
    HTTP = "http"
    DASHBOARD = "dashboard"
    NODE = "node"


class Action(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    TRIGGER = "trigger"
    CANCEL = "cancel"
    RETRY = "retry"
    BACKFILL = "backfill"
    DRAIN = "drain"
    UNDRAIN = "undrain"
    FORGET = "forget"
    SCHEDULE = "schedule"
    UNSCHEDULE = "unschedule"
    DEFINE = "define"


def one_line(name: str, mark: Callable[[str], str] = lambda each: ascii(each)[1:-1]) -> str:
    """Bounded, and with all that does not print marked, so that it is safe to store, show and log."""
    start = name[: LONGEST_NAME + 1]
    line = "".join(each if each.isprintable() or each in _JOINERS else mark(each) for each in start)
    return line if len(line) <= LONGEST_NAME else line[: LONGEST_NAME - 1] + "…"


@dataclass(frozen=True, slots=True)
class Actor:
    who: str
    via: str
    """A `Via`, unless a later release wrote it."""
    address: str | None = None
    """Where an HTTP request came from, or a node's host."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "who", one_line(self.who.strip()) or "somebody")
        object.__setattr__(self, "address", self.address and one_line(self.address))

    @property
    def in_words(self) -> str:
        """What follows "paused by", "cancelled by" and `requested_by`."""
        is_remote = self.via in (Via.HTTP, Via.DASHBOARD)
        return f"{self.who} over HTTP ({self.address or 'unknown'})" if is_remote else self.who


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    at: datetime
    by: Actor
    action: str
    """An `Action`, unless a later release wrote it."""
    job: str | None
    details: Mapping[str, Detail] = field(default_factory=dict)
    confirmed: bool = False
    """An entry is stored before its change is made. This says that the change is known to have followed."""

    @property
    def is_for_all_jobs(self) -> bool:
        return self.job is None and self.action in (Action.PAUSE, Action.RESUME)

    @property
    def expires_at(self) -> datetime:
        """Applications change schedules at the rate of their own traffic, so those go sooner."""
        return self.at + (_SCHEDULES_KEPT if self.action in (Action.SCHEDULE, Action.UNSCHEDULE) else _KEPT)


class Change(StrEnum):
    FIRST = "first"
    EDIT = "edit"
    ROLLBACK = "rollback"


class Defined(NamedTuple):
    """One job's part in a `define`."""

    job: str
    definition: str
    change: str


def change_to(definition: str, lock: Lock) -> Change:
    return (
        Change.ROLLBACK if not is_unseen(definition, lock) and is_rollback(definition, lock) else Change.EDIT
    )


def of_definitions(entry: Entry, defined: Collection[Defined]) -> Entry:
    """A `define`, once it is known for which jobs its node was the first."""
    if len(defined) == 1:
        return of_one_job(replace(entry, details={"jobs": 1}, confirmed=True), *defined)
    counts = Counter(each.change for each in defined)
    details: dict[str, Detail] = {"jobs": len(defined)}
    details |= {change.value: counts[change] for change in Change if counts[change]}
    details["names"] = sorted(each.job for each in defined)[:_MOST_NAMED]
    return replace(entry, job=None, details=details, confirmed=True)


def of_one_job(entry: Entry, defined: Defined) -> Entry:
    """A `define`, as the trail of one of its jobs shows it."""
    details: dict[str, Detail] = {"change": defined.change, "definition": defined.definition}
    return replace(entry, job=defined.job, details=details | {"jobs": entry.details.get("jobs")})
