"""Which run an attempt is part of, and what a cancel leaves of the failures before it."""

import pytest

from cronce.model.cancelling import OpenTask, UnderWay, as_task, includes, under_lock
from cronce.model.completion import cancelled_after_failing
from cronce.model.fanout import ending_of
from cronce.model.lock_transitions import NoteGivenUp
from cronce.model.run import Kind, Run, RunState
from cronce.model.task import TaskState
from tests.model.builders import at, claim, ending, task

DETAILS = {
    "batched": {"state": RunState.FAILED, "batch": "work.1"},
    "unstarted": {"state": RunState.LOST, "reason": "it did not start: no room"},
}


def history(words):
    plain = {"job": "job", "kind": Kind.SLOT, "slot": at(0), "recorded_at": at(0)}
    return [
        Run(id=f"work.{number}", attempt=number, **plain, **DETAILS.get(word) or {"state": RunState(word)})
        for number, word in enumerate(words.split(), 1)
    ]


@pytest.mark.parametrize(
    ("records", "run", "numbers"),
    [
        ("", UnderWay(1), [1]),
        ("running", UnderWay(1), [1]),
        ("succeeded", UnderWay(1), []),
        ("failed lost running", UnderWay(3, retries=2), [1, 2, 3]),
        ("batched unstarted", UnderWay(3), [1, 2, 3]),
        ("", UnderWay(2), [1, 2]),  # The first was handed back.
        ("failed running", UnderWay(2, task="retry"), [2]),
        ("failed failed", UnderWay(3, retries=1, task="retry"), [3]),
        # A message that was queued again, and so has its retries anew.
        ("failed running", UnderWay(2), [2]),
        ("failed failed failed", UnderWay(4, retries=1), [3, 4]),
        ("failed succeeded failed", UnderWay(4, retries=1), [3, 4]),
        ("cancelled failed", UnderWay(3, retries=1), [2, 3]),
        ("batched", UnderWay(2, requested_by="me"), [2]),
    ],
)
def test_a_run_has_its_automatic_attempts_and_no_others(records, run, numbers):
    assert [number for number in range(1, 6) if includes(run, number, history(records))] == numbers


def test_a_task_that_waits_is_at_the_attempt_to_come():
    states = (TaskState.RUNNING, TaskState.READY)
    assert [as_task(OpenTask(task(state=state, attempt=2), 1)).number for state in states] == [2, 3]


def test_a_message_takes_its_failures_along_to_the_lock():
    attempt = claim(Kind.MESSAGE, number=4, failures=1, losses=1).attempt
    assert under_lock(attempt, OpenTask(task(), 1)) == UnderWay(4, 3, "task")


@pytest.mark.parametrize(
    ("state", "attempt", "failing"),
    [
        ("cancelled", {"failures": 1}, True),
        ("cancelled", {}, False),
        ("cancelled", {"losses": 1}, False),
        ("succeeded", {"failures": 1}, False),
    ],
)
def test_a_run_that_is_cancelled_after_a_failure_leaves_its_job_failing(state, attempt, failing):
    moves = cancelled_after_failing([(claim(**attempt), ending(state))])
    assert moves == [NoteGivenUp("job", at(70))] * failing


@pytest.mark.parametrize(
    ("cancel", "failed", "cancelled", "state", "reason"),
    [
        ("by me", 0, 2, "cancelled", "by me"),
        (None, 0, 1, "failed", "1 of 1 item was cancelled"),
        (None, 1, 2, "failed", "1 of 3 items failed, and 2 were cancelled"),
    ],
)
def test_cancelled_items_are_not_said_to_have_failed_and_are_stored_for_a_retry(
    cancel, failed, cancelled, state, reason
):
    ended = ending_of(claim(cancel=cancel), None, failed, at(70), cancelled=cancelled)
    assert (ended.state, ended.reason, ended.failed) == (state, reason, failed + cancelled)
