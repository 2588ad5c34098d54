"""The part of a job that is published in MongoDB, so that any node can wind up its runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property
from typing import Any

from cronce.schedule.slots import Schedule

_MOST_FORMER = 3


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
    after: str | None = None
    when: str = "success"
    same_node: bool = False
    expect_success_every: float | None = None
    fans_out: bool = False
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
