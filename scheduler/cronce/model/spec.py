"""The part of a job that is published in MongoDB, so that any node can wind up its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property
from typing import Any

from cronce.schedule.slots import Schedule

_MOST_FORMER = 3
MOST_SIDE_BY_SIDE = 1000
"""Runs with `overlap: allow` and no `max_parallel`."""


@dataclass(frozen=True)
class Spec:
    """A key that the YAML leaves out is not published, so these defaults must never change."""

    enabled: bool = True
    jitter: float = 0.0
    drift_guard: float | None = None
    """None is `auto`."""
    retries: int = 0
    retry_delay: float = 10.0
    retry_backoff: float = 2.0
    on_lost: str | None = None
    lock: str | None = None
    overlap: str = "skip"
    max_parallel: int | None = None
    """Published only with `overlap: allow`, like `catches_up_all`."""
    catches_up_all: bool = False
    rate_limit: str | None = None
    after: str | Sequence[str] | None = None
    """A list only for a join, so that release 1 can read the rest."""
    when: str = "success"
    same_node: bool = False
    expect_success_every: float | None = None
    first_slot: int | None = None
    """With `starting`. The job cannot be late before it."""
    fans_out: bool = False
    each_node: bool = False
    notify: Sequence[str] = ()
    run_on: Sequence[str] = ()
    published: Mapping[str, Any] = field(default_factory=dict)
    """As it is stored and shown."""

    @classmethod
    def of(cls, published: Mapping[str, Any]) -> "Spec":
        return cls(published=published, **{key: published[key] for key in published.keys() & _KEYS})

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.from_spec(self.published)

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.after,) if isinstance(self.after, str) else tuple(self.after or ())

    @property
    def is_join(self) -> bool:
        return len(self.parents) > 1

    @property
    def overlaps(self) -> bool:
        return self.overlap == "allow"

    @property
    def novelty(self) -> str | None:
        """What it has that a node of release 1 would mishandle."""
        if self.is_join:
            return "`after` with several parents"
        if self.each_node:
            return "`each_node`"
        if self.rate_limit:
            return "`rate_limit`"
        if self.overlaps:
            return "`overlap: allow`"
        return "`starting`" if "starting" in self.published.get("schedule", ()) else None


_KEYS = frozenset(key.name for key in fields(Spec)) - {"published"}


@dataclass(frozen=True, slots=True)
class Definition:
    """A job as one node declares it."""

    job: str
    digest: str
    description: str
    spec: Spec


@dataclass(frozen=True, slots=True)
class FormerSpec:
    """Kept after an edit, for whoever has to recover a run that began before it."""

    spec: Spec
    until: datetime


def superseded(former: Sequence[FormerSpec], old: Spec, new: Spec, now: datetime) -> tuple[FormerSpec, ...]:
    return tuple(former) if old == new else (*former, FormerSpec(old, now))[-_MOST_FORMER:]


def spec_at(claimed_at: datetime, former: Sequence[FormerSpec], current: Spec) -> Spec:
    return next((each.spec for each in former if claimed_at < each.until), current)
