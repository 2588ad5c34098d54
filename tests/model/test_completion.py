"""What an outcome leads to. The run was claimed at 61 and ends at 70, and the next slot is at 120."""

import pytest

from cronce.model import lock_transitions
from cronce.model.claim import Ended
from cronce.model.completion import conclude, decided, finals, note_messages
from cronce.model.lock_transitions import NoteMessage, Release, ReleaseForItems, ReleaseForRetry
from cronce.model.run import Kind, Sealed, Sequel
from cronce.model.task_transitions import Finish, HandBack, RetryLater, SetAside
from tests.model.builders import at, claim, ending, spec

EXPIRY = at(1000)
RETRIES = spec(retries=1)


def writes(held, outcome):
    conclusion = conclude(held, outcome, EXPIRY)
    return conclusion.lock, conclusion.task


@pytest.mark.parametrize("state", ["succeeded", "failed", "timed_out", "cancelled"])
def test_a_last_attempt_releases_its_lock_and_finishes_its_task(state):
    release = Release(state, at(70), at(75))
    assert writes(claim(), ending(state)) == (release, None)
    assert writes(claim(Kind.TRIGGER), ending(state)) == (release, Finish(state, at(70), EXPIRY))


def test_a_message_that_failed_under_the_lock_releases_it_and_is_set_aside():
    expected = Release("failed", at(70), at(75)), SetAside("failed", at(70))
    assert writes(claim(Kind.MESSAGE, on_lock=True), ending("failed")) == expected


@pytest.mark.parametrize("kind", [Kind.SLOT, Kind.TRIGGER])
@pytest.mark.parametrize(
    ("state", "ready_at", "counts_as"), [("failed", 80, "failures"), ("lost", 69.95, "losses")]
)
def test_a_retry_under_a_lock_keeps_the_lock_waiting_and_the_task_pending(kind, state, ready_at, counts_as):
    held = claim(kind, spec=spec(retries=1, on_lost="rerun"))
    assert writes(held, ending(state)) == (ReleaseForRetry(state, at(ready_at), counts_as), None)


@pytest.mark.parametrize(
    ("fields", "outcome", "expected"),
    [
        ({}, ending("succeeded"), Finish("succeeded", at(70), EXPIRY)),
        ({}, ending("failed"), SetAside("failed", at(70))),
        ({"spec": RETRIES}, ending("failed"), RetryLater("failed", at(80), "failures")),
        ({"spec": RETRIES, "failures": 1}, ending("failed"), SetAside("failed", at(70))),
        ({}, ending("failed", batch="first.1"), RetryLater("failed", at(69.95), None)),
        ({}, ending("lost"), RetryLater("lost", at(69.95), "losses")),
        ({"losses": 2}, ending("lost"), SetAside("lost", at(70))),
    ],
)
def test_a_message_touches_no_lock_and_is_finished_retried_or_set_aside(fields, outcome, expected):
    assert writes(claim(Kind.MESSAGE, **fields), outcome) == (None, expected)


@pytest.mark.parametrize(
    ("held", "outcome"),
    [
        (claim(spec=RETRIES, cancel="by me"), ending("failed")),
        (claim(spec=RETRIES, fans_out=True), ending("failed", total=3, failed=1)),
    ],
)
def test_neither_a_cancelled_run_nor_a_fan_out_whose_items_failed_is_retried(held, outcome):
    assert writes(held, outcome) == (Release("failed", at(70), at(75)), None)


def test_a_waiting_lock_is_released_whatever_history_says():
    held = claim(spec=RETRIES, fans_out=True, lease=None, node=None)
    assert writes(held, ending("failed")) == (Release("failed", at(70), at(75)), None)


def test_a_sealed_fan_out_waits_for_its_items():
    assert writes(claim(Kind.TRIGGER, fans_out=True), Sealed(3)) == (ReleaseForItems(at(61)), None)


def test_runs_that_end_together_get_equal_releases_and_never_an_earlier_time():
    releases = {writes(claim(), ending("succeeded", end))[0] for end in (70.01, 70.04)}
    assert releases == {Release("succeeded", at(70.05), at(75.05))}


@pytest.mark.parametrize(
    ("held", "outcome", "is_final"),
    [
        (claim(), ending("failed"), True),
        (claim(Kind.MESSAGE), ending("succeeded"), True),
        (claim(spec=RETRIES), ending("failed"), False),
        (claim(Kind.ITEM), ending("succeeded"), False),
        (claim(fans_out=True), Sealed(3), False),
    ],
)
def test_only_a_whole_run_that_is_over_for_good_counts_for_followers_and_health(held, outcome, is_final):
    assert finals([conclude(held, outcome, EXPIRY)]) == ([(held, outcome)] if is_final else [])


@pytest.mark.parametrize(
    ("states", "news"),
    [(["succeeded", "succeeded"], 1), (["succeeded", "failed"], 1), (["failed", "succeeded"], 0)],
)
def test_among_messages_that_end_together_a_failure_is_the_news_or_else_the_last(states, news):
    over = [(claim(Kind.MESSAGE), ending(state, end)) for end, state in enumerate(states)]
    over.append((claim(job="under its lock"), ending("failed")))
    assert note_messages(over) == [NoteMessage("job", states[news], at(news))]


@pytest.mark.parametrize(("then", "now"), [(RETRIES, spec()), (spec(), RETRIES)])
@pytest.mark.parametrize("kind", [Kind.SLOT, Kind.MESSAGE])
def test_what_was_decided_with_an_outcome_stands_after_an_edit(kind, then, now):
    stored = decided(Ended(claim(kind, spec=then), ending("failed"))).outcome
    assert writes(claim(kind, spec=now), stored) == writes(claim(kind, spec=then), ending("failed"))
    assert writes(claim(kind, spec=now), stored) != writes(claim(kind, spec=now), ending("failed"))


def test_a_run_that_could_not_start_is_handed_back_and_counts_for_nothing():
    unstarted, message = ending("lost", sequel=Sequel.HAND_BACK), claim(Kind.MESSAGE, losses=2)
    assert writes(claim(Kind.TRIGGER), unstarted) == (lock_transitions.HandBack(at(60)), None)
    assert writes(message, unstarted) == (None, HandBack([message]))
    assert finals([conclude(held, unstarted, EXPIRY) for held in (claim(), message)]) == []


def test_a_cancelled_run_that_could_not_start_is_cancelled():
    ended = decided(Ended(claim(cancel="by me"), ending("lost", sequel=Sequel.HAND_BACK)))
    assert ended.outcome == ending("cancelled", reason="by me", sequel=Sequel.NOTHING)


def test_a_run_that_was_announced_and_could_not_start_spends_only_its_number():
    ended = decided(Ended(claim(), ending("lost", sequel=Sequel.HAND_BACK), announced=True))
    assert not ended.is_handed_back
    assert writes(claim(), ended.outcome) == (ReleaseForRetry("lost", at(69.95), None), None)
