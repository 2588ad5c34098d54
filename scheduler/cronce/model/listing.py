"""Long lists: what narrows them, and their pages."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Filter:
    """Each list says which of these it heeds, and which time the range is about."""

    job: str | None = None
    node: str | None = None
    key: str | None = None
    states: tuple[str, ...] = ()
    start: datetime | None = None
    end: datetime | None = None
    """Both ends are included."""
    items: bool = True
    """Whether to include those of fan-outs."""
    parent: str | None = None
    """A fan-out's run: only the attempts at its items."""
    under_way: bool = False
    """For history: the range is of when runs were under way, and not of their slots."""


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    rows: list[T]
    next: str | None
    previous: str | None
    """Cursors. They are opaque, and safe in a URL."""


class Place(NamedTuple):
    """What a row is sorted by. Unlike a row's number, it stays the same while others come and go."""

    at: datetime
    id: str
    job: str = ""
    part: int = 0
    """Like `job`, only for tasks, which are listed part by part and then job by job."""


class Cursor(NamedTuple):
    """The gap after a row, and the way to read from there. So going back begins with that row."""

    place: Place
    backwards: bool = False
