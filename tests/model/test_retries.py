"""What follows an attempt."""

import pytest

from cronce.model.claim import Attempt
from cronce.model.followers import follows
from cronce.model.retries import follows_failure, guard_until, next_attempt
from cronce.model.run import Kind, Retry, RunState
from cronce.model.spec import Spec


def after(state, spec, kind=Kind.SLOT, *, batched=False, **attempt):
    return next_attempt(Spec.of(spec), Attempt(kind, **attempt), RunState(state), batched=batched)


@pytest.mark.parametrize("state", ["failed", "timed_out"])
def test_a_failure_is_retried_as_often_as_asked_with_growing_delays(state):
    retries = [after(state, {"retries": 3}, failures=n) for n in range(4)]
    assert [retry and retry.delay for retry in retries] == pytest.approx([10, 20, 40, None])
    assert retries[0].counts_as == "failures"
    assert after(state, {}) is None


@pytest.mark.parametrize("state", ["succeeded", "cancelled", "lost"])
def test_retries_are_only_for_failures(state):
    assert after(state, {"retries": 3}) is None


@pytest.mark.parametrize(
    ("delay", "backoff", "failures", "expected"),
    [(5, 1, 9, 5), (0, 100, 9999, 0), (1, 100, 9999, 86400), (200_000, 2, 3, 200_000), (2, 1.5, 2, 4.5)],
)
def test_backoff_stops_growing_at_a_day(delay, backoff, failures, expected):
    spec = {"retries": 10_000, "retry_delay": delay, "retry_backoff": backoff}
    assert after("failed", spec, failures=failures).delay == pytest.approx(expected)


def test_a_lost_run_is_repeated_at_once_until_its_third_loss_and_uses_up_no_retry():
    rerun = {"on_lost": "rerun", "retries": 1}
    assert [after("lost", rerun, losses=n, failures=1) for n in range(3)] == [Retry(0, "losses")] * 2 + [None]
    assert after("failed", rerun, losses=2) == Retry(10, "failures")


@pytest.mark.parametrize("work", [{"kind": Kind.MESSAGE}, {"kind": Kind.ITEM}, {"fans_out": True}])
def test_on_lost_outranks_the_default_for_the_kind_of_work(work):
    assert after("lost", {}, **work) == Retry(0, "losses")
    assert after("lost", {"on_lost": "record"}, **work) is None


@pytest.mark.parametrize("kind", [Kind.SLOT, Kind.TRIGGER, Kind.BACKFILL, Kind.RETRY, Kind.FOLLOWER])
def test_other_lost_work_is_not_repeated_unasked(kind):
    assert after("lost", {}, kind) is None


def test_a_task_is_not_blamed_for_the_failure_of_its_batch():
    assert after("failed", {}, batched=True) == Retry(0, None)
    assert after("succeeded", {}, batched=True) is None


@pytest.mark.parametrize(
    ("guard", "next_arrival", "expected"),
    [(60, 101, 160), (0, 101, None), (None, 200, 105), (None, None, 105), (None, 102, 102), (None, 99, None)],
)
def test_only_a_guard_that_was_asked_for_reaches_past_the_next_slot(guard, next_arrival, expected):
    assert guard_until(guard, 100, next_arrival) == expected


@pytest.mark.parametrize(
    ("attempt", "expected"),
    [
        pytest.param(Attempt(Kind.MESSAGE), False, id="first"),
        pytest.param(Attempt(Kind.SLOT, 2, failures=1), True, id="failed"),
        pytest.param(Attempt(Kind.ITEM, 3, failures=1, losses=1), True, id="failed and lost"),
        pytest.param(Attempt(Kind.RETRY, 2), True, id="retried by hand"),
        pytest.param(Attempt(Kind.MESSAGE, 2), True, id="queued again, or of a batch that failed"),
        pytest.param(Attempt(Kind.MESSAGE, 3, losses=2), False, id="message lost twice"),
        pytest.param(Attempt(Kind.SLOT, 2, losses=1), False, id="slot lost"),
        pytest.param(Attempt(Kind.BACKFILL, 7), False, id="backfilled again"),
        pytest.param(Attempt(Kind.BACKFILL, 8, failures=1), True, id="backfill failed"),
    ],
)
def test_a_later_attempt_need_not_follow_a_failure(attempt, expected):
    assert follows_failure(attempt) is expected


def test_which_endings_a_follower_follows():
    states = ["succeeded", "failed", "timed_out", "lost", "cancelled"]
    followed = {
        when: [s for s in states if follows(when, RunState(s))] for when in ("success", "failure", "always")
    }
    assert followed == {"success": states[:1], "failure": states[1:4], "always": states}
