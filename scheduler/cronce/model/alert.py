"""Alerts, and which outcomes deserve one. An alert's id derives from its event, so that it is sent once."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from cronce.model.condition import is_failing, last_good
from cronce.model.lock import Health
from cronce.model.run import RunState
from cronce.model.spec import Spec
from cronce.text import iso

KEPT = timedelta(days=7)
HOUR = timedelta(hours=1)
MOST_FAILURE_ALERTS_AN_HOUR = 5


class AlertEvent(StrEnum):
    FAILURE = "failure"
    RECOVERY = "recovery"
    LATE = "late"
    SUCCESS = "success"


@dataclass(frozen=True, slots=True)
class Alert:
    id: str
    job: str
    event: AlertEvent
    run_id: str | None
    since: datetime | None
    """When it began to fail or, if it is late, when it last succeeded."""


@dataclass(frozen=True, slots=True)
class Delivery:
    alert: Alert
    created_at: datetime
    next_try_at: datetime
    tries: int
    delivered: tuple[int | str, ...]
    """The marks of the receivers that have it."""


@dataclass(frozen=True, slots=True)
class Held:
    """Good news of a job with followers, which is not told before they have ended well."""

    alert: Alert
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Result:
    """How a run's last attempt ended, or that a slot was missed."""

    job: str
    spec: Spec
    run_id: str
    state: RunState
    at: datetime
    has_followers: bool = False


def failure_alert(result: Result, health: Health) -> Alert | None:
    """One when a job starts to fail, then at most one an hour while it goes on failing."""
    since = health.failing_since
    if since is None or AlertEvent.FAILURE not in result.spec.notify:
        return None
    alert_id = f"{_failure_prefix(health.job, since)}{max(0, (result.at - since) // HOUR)}"
    return Alert(alert_id, result.job, AlertEvent.FAILURE, result.run_id, since)


def overtaken_alert(result: Result, health: Health) -> Alert | None:
    """For a failure that is noted only after a later success, as a missed slot is after a quick catch-up.

    It has the id that it would have had in time.
    """
    if is_failing(health) or health.last_success_at is None:
        return None
    stored = result.at.replace(microsecond=result.at.microsecond // 1000 * 1000)
    return failure_alert(result, replace(health, failing_since=stored))


def success_alert(result: Result) -> Alert | None:
    if AlertEvent.SUCCESS not in result.spec.notify:
        return None
    return Alert(f"{result.job}/success/{result.run_id}", result.job, AlertEvent.SUCCESS, result.run_id, None)


def late_alert(health: Health) -> Alert:
    alert_id = f"{health.job}/late/{iso(last_good(health))}"
    return Alert(alert_id, health.job, AlertEvent.LATE, None, health.last_success_at)


def recovery_alert(result: Result, health: Health) -> Alert | None:
    """For a success, with the health from before it. It is due only after `bad_news`."""
    spec = result.spec
    if AlertEvent.RECOVERY not in spec.notify or not (is_failing(health) or spec.expect_success_every):
        return None
    if health.failing_since and health.failing_since > result.at:  # The failure is the newer of the two.
        return None
    alert_id = f"{result.job}/recovery/{iso(last_good(health))}"
    return Alert(alert_id, result.job, AlertEvent.RECOVERY, result.run_id, health.failing_since)


def belated_recovery(last_word: Alert, health: Health) -> Alert | None:
    """If a job's latest alert is a failure or says that it is late, and that no longer holds."""
    late = last_word.event is AlertEvent.LATE
    if is_failing(health) or health.last_success_at in (None, last_word.since if late else None):
        return None
    alert_id = f"{health.job}/recovery/from{last_word.id.removeprefix(health.job)}"
    return Alert(alert_id, health.job, AlertEvent.RECOVERY, None, None if late else last_word.since)


def bad_news(spec: Spec, health: Health, now: datetime) -> list[str] | None:
    """How the ids start of the alerts that a recovery follows, so that a flapping job stays in its limit.

    None where bad news is taken as given: none was asked for, or it has expired with its incident open.
    """
    since = health.failing_since
    if since is None:
        return [late_alert(health).id]
    if AlertEvent.FAILURE not in spec.notify or now - since >= KEPT:
        return None
    return [late_alert(health).id, _failure_prefix(health.job, since)]


def _failure_prefix(job: str, since: datetime) -> str:
    return f"{job}/failure/{iso(since)}/"
