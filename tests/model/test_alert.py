"""Which outcomes deserve an alert. Nodes of different releases must derive the same ids."""

import pytest

from cronce.model.alert import (
    Alert,
    AlertEvent,
    Result,
    bad_news,
    belated_recovery,
    failure_alert,
    late_alert,
    overtaken_alert,
    recovery_alert,
    success_alert,
)
from cronce.model.run import RunState
from tests.model.builders import at, health, spec

EVENTS = ["failure", "recovery", "late"]
FAILING = health(last_success_at=60, failing_since=120)
LATE_ID, FAILURE_ID = "job/late/1970-01-01T00:01:00Z", "job/failure/1970-01-01T00:02:00Z/"
WEEK = 7 * 86400


def result(state, when=120, notify=EVENTS, **keys):
    return Result("job", spec(notify=notify, **keys), "run.1", RunState(state), at(when))


@pytest.mark.parametrize(("when", "hour"), [(119, 0), (120, 0), (3719, 0), (3720, 1), (7320, 2)])
def test_a_job_that_keeps_failing_has_one_alert_for_each_hour(when, hour):
    expected = Alert(f"{FAILURE_ID}{hour}", "job", "failure", "run.1", at(120))
    assert failure_alert(result("failed", when), FAILING) == expected


def test_a_failure_is_no_news_if_nobody_asked_or_the_job_has_succeeded_since():
    assert failure_alert(result("failed", notify=["late"]), FAILING) is None
    assert failure_alert(result("failed"), health(last_success_at=130)) is None


def test_each_success_has_an_alert_where_that_was_asked_for():
    expected = Alert("job/success/run.1", "job", "success", "run.1", None)
    assert success_alert(result("succeeded", notify=["success"])) == expected
    assert success_alert(result("succeeded")) is None


def test_a_job_that_stays_late_has_one_alert_named_after_its_last_success_or_its_appearance():
    assert late_alert(health(last_success_at=60, resumed_at=90)) == Alert(
        LATE_ID, "job", "late", None, at(60)
    )
    assert late_alert(health(created_at=60)) == Alert(LATE_ID, "job", "late", None, None)


@pytest.mark.parametrize(
    ("keys", "failing_since", "may_be_due"),
    [
        ({}, 120, True),
        ({"expect_success_every": 10}, None, True),
        ({}, None, False),
        ({"notify": ["failure"]}, 120, False),
    ],
)
def test_a_success_can_be_a_recovery_only_if_the_job_was_failing_or_can_be_late(
    keys, failing_since, may_be_due
):
    alert = recovery_alert(
        result("succeeded", **keys), health(last_success_at=60, failing_since=failing_since)
    )
    expected = Alert("job/recovery/1970-01-01T00:01:00Z", "job", "recovery", "run.1", at(failing_since))
    assert alert == (expected if may_be_due else None)


@pytest.mark.parametrize(
    ("events", "before", "now", "expected"),
    [
        (EVENTS, health(last_success_at=60), 2 * WEEK, [LATE_ID]),
        (EVENTS, FAILING, 119 + WEEK, [LATE_ID, FAILURE_ID]),
        (EVENTS, FAILING, 120 + WEEK, None),
        (["recovery"], FAILING, 130, None),
    ],
)
def test_a_recovery_needs_bad_news_before_it_unless_that_was_unwanted_or_has_expired(
    events, before, now, expected
):
    assert bad_news(spec(notify=events), before, at(now)) == expected


def test_a_failure_that_a_success_overtook_has_the_alert_that_it_would_have_had_in_time():
    missed = result("missed", 120.0004)
    assert overtaken_alert(missed, health(last_success_at=130)) == failure_alert(missed, FAILING)
    assert overtaken_alert(missed, FAILING) is None


@pytest.mark.parametrize(
    ("event", "since", "now", "due"),
    [
        ("failure", 120, health(last_success_at=130), True),
        ("failure", 120, health(last_success_at=130, failing_since=140), False),
        ("failure", 120, health(), False),
        ("late", 60, health(last_success_at=130), True),
        ("late", None, health(last_success_at=130), True),
        ("late", 60, health(last_success_at=60), False),
    ],
)
def test_bad_news_that_no_longer_holds_is_owed_a_recovery(event, since, now, due):
    last_word = Alert(f"job/{event}/x", "job", AlertEvent(event), None, at(since))
    recovery = belated_recovery(last_word, now)
    assert (recovery and recovery.id) == (f"job/recovery/from/{event}/x" if due else None)
