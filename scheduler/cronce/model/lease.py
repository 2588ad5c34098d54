"""Leases: a node's own hold on one, and the live nodes with the definitions that they have."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

_DEADLINE = 0.8
_UNSTEADY = 0.35
_PROMPT = 0.15


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    """What a node says once, as it joins."""

    name: str
    host: str
    pid: int
    tags: Sequence[str]
    version: str
    tzdata: str


@dataclass(frozen=True, slots=True)
class Ailment:
    """A part of a node that is stuck or keeps failing."""

    part: str
    cause: str
    vital: bool = False
    """The node's runs depend on the part."""

    def __str__(self) -> str:
        return f"{self.part}: {self.cause}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """What a node says with each renewal."""

    catalog: str | None = None
    """Until it names one, the lease counts for nothing."""
    ready: bool = False
    """It has joined and is not unwell. Nodes of any release wait for its turn only then."""
    unwell: bool = False
    """It takes no work, because of an ailment."""
    ailments: tuple[Ailment, ...] = ()
    stopping: bool = False
    overloaded: bool = False
    """More of its slots are due than can start."""
    running: int = 0
    max_running: int = 0
    jobs: int = 0
    config_error: str | None = None
    clock_offset: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Lease:
    id: str
    identity: Identity
    report: Report
    started_at: datetime
    renewed_at: datetime
    expires_at: datetime
    began_at: datetime | None = None
    """Unlike `started_at`, it is later for each lease of a process. Release 1 does not say."""
    expired: bool = False
    """By MongoDB's clock, when it was read."""
    draining: bool = False

    @property
    def name(self) -> str:
        return self.identity.name

    @property
    def is_live(self) -> bool:
        return not self.expired and self.report.catalog is not None

    @property
    def is_leaving(self) -> bool:
        return self.draining or self.report.stopping

    @property
    def takes_work(self) -> bool:
        return not self.is_leaving and not self.report.unwell


@dataclass(frozen=True, slots=True)
class Tenure:
    """A node's own view of its lease. The times are on the monotonic clock."""

    lease: str | None = None
    deadline: float = 0.0
    """When its runs must be dead, unless it has renewed."""
    renewed_at: float | None = None
    troubled_at: float = -1e9
    """When a renewal last failed."""
    catalog: str | None = None
    """The one that the lease is known to name."""
    seconds: float = 0.0
    """The length of the lease, as last renewed."""
    away_until: float = -1e9
    """When the last gap between renewals ended that was long enough to stop the runs."""
    unsteady_until: float = -1e9
    """The same, for a gap of several renewals."""
    strained_at: float = -1e9
    """When a renewal was last slow, as it is when the node or MongoDB has more to do than it can."""

    def is_connected(self, now: float) -> bool:
        return self.lease is not None and now < self.deadline

    def holds(self, lease: str | None, now: float) -> bool:
        return self.lease == lease and self.is_connected(now)

    def begun(self, lease: str) -> "Tenure":
        return replace(self, lease=lease)

    def renewed(self, sent: float, seconds: float, catalog: str | None) -> "Tenure":
        deadline = max(self.deadline, sent + seconds * _DEADLINE)
        gaps = replace(self, away_until=self.last_away(sent), unsteady_until=self.last_unsteady(sent))
        return replace(gaps, renewed_at=sent, deadline=deadline, catalog=catalog, seconds=seconds)

    def answered(self, now: float) -> "Tenure":
        """The latest renewal was."""
        slow = self.renewed_at is not None and now - self.renewed_at > _PROMPT
        return replace(self, strained_at=now) if slow else self

    def last_away(self, now: float) -> float:
        return now if self._has_waited(_DEADLINE, now) else self.away_until

    def last_unsteady(self, now: float) -> float:
        return now if self._has_waited(_UNSTEADY, now) else max(self.unsteady_until, self.troubled_at)

    def _has_waited(self, share: float, now: float) -> bool:
        return self.renewed_at is None or now - self.renewed_at > share * self.seconds

    def troubled(self, now: float) -> "Tenure":
        return replace(self, troubled_at=now)

    def ended(self) -> "Tenure":
        return replace(self, lease=None, deadline=0.0, catalog=None)


@dataclass(frozen=True, slots=True)
class Catalog:
    """The digests of a node's definitions."""

    knows: frozenset[str]
    unable: frozenset[str] = frozenset()
    """Known, but the node lacks a tag."""

    def can_run(self, definition: str) -> bool:
        return definition in self.knows and definition not in self.unable


@dataclass(frozen=True, slots=True)
class Members:
    live: tuple[Lease, ...] = ()
    """In the same order on every node."""
    catalogs: Mapping[str | None, Catalog] = field(default_factory=dict)

    @classmethod
    def among(cls, leases: Iterable[Lease], catalogs: Mapping[str | None, Catalog]) -> "Members":
        live = tuple(lease for lease in leases if lease.is_live and lease.report.catalog in catalogs)
        return cls(live, {lease.report.catalog: catalogs[lease.report.catalog] for lease in live})

    def get(self, lease_id: str | None) -> Lease | None:
        return next((lease for lease in self.live if lease.id == lease_id), None)

    def catalog(self, lease: Lease) -> Catalog:
        return self.catalogs[lease.report.catalog]

    def knowing(self, definition: str) -> list[Lease]:
        return [lease for lease in self.live if definition in self.catalog(lease).knows]

    def able(self, definition: str) -> list[Lease]:
        """The nodes that would start a run of it."""
        return [each for each in self.live if each.takes_work and self.catalog(each).can_run(definition)]

    def winner(self, seen: Sequence[str]) -> str | None:
        """The definition first seen most recently, of those that a node could run or, failing that, has."""
        for definition in reversed(seen):
            if self.able(definition):
                return definition
        # A node that is on its way out has no say, or the last one of an old release would bring it back.
        return next((d for d in reversed(seen) if any(not k.is_leaving for k in self.knowing(d))), None)
