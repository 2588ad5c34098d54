"""The one definition of late, failing and silent, for alerts, `why`, `status` and the metrics alike."""

from datetime import datetime
from enum import StrEnum

from cronce.model.lease import Lease
from cronce.model.lock import Health, Lock, Status
from cronce.model.spec import Spec
from cronce.text import utc

_SILENT_AFTER = 0.35


class Condition(StrEnum):
    """In the order in which jobs are listed."""

    FAILING = "failing"
    LATE = "late"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    OK = "ok"
    DISABLED = "disabled"


def last_good(health: Health) -> datetime:
    return max(filter(None, (health.last_success_at, health.last_skip_at)), default=health.created_at)


def is_failing(health: Health) -> bool:
    """From a run that ended in failure, with no attempt to come, until the next success."""
    return health.failing_since is not None


def shown_failing_since(health: Health) -> datetime | None:
    """People are also shown a failure that a cancel kept from being final. No alert is about that."""
    given_up, success = health.given_up_at, health.last_success_at
    return health.failing_since or (None if given_up and success and success >= given_up else given_up)


def is_late(spec: Spec, health: Health, now: datetime) -> bool:
    if not spec.expect_success_every or not spec.enabled or health.paused:
        return False
    # After a pause the job gets its whole time again, or resuming it would page somebody.
    watched_since = max(filter(None, (health.created_at, last_good(health), health.resumed_at)))
    watched_since = max(watched_since, utc(spec.first_slot or 0))
    return (now - watched_since).total_seconds() > spec.expect_success_every


def condition_of(lock: Lock, now: datetime) -> Condition:
    """store/conditions.py translates this for MongoDB to sort and count by. A test holds the two together."""
    if not lock.spec.enabled:
        return Condition.DISABLED
    if shown_failing_since(lock.health):
        return Condition.FAILING
    if is_late(lock.spec, lock.health, now):
        return Condition.LATE
    if lock.status is not Status.IDLE:
        return Condition.RUNNING if lock.status is Status.RUNNING else Condition.WAITING
    return Condition.PAUSED if lock.paused else Condition.OK


def is_silent(lease: Lease, now: datetime, at_least: float = 0.0) -> bool:
    """It has missed several renewals. It keeps its locks, but nobody waits for its turn."""
    allowed = (lease.expires_at - lease.renewed_at).total_seconds() * _SILENT_AFTER
    return (now - lease.renewed_at).total_seconds() > max(allowed, at_least)
