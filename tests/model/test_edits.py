"""What becomes of work that an edit has overtaken."""

import pytest

from cronce.model.claim import Inputs
from cronce.model.edits import GAINED_FOR_EACH, LOST_FOR_EACH, may_claim_items, misfit
from cronce.model.lock import FanOut
from cronce.model.lock_transitions import take_for_task
from cronce.model.run import Kind
from cronce.model.spec import spec_at, superseded
from tests.model.builders import at, claim, lock, spec, task

WHOLE, WIDE = spec(), spec(fans_out=True)


@pytest.mark.parametrize(
    ("fans_out", "inputs", "as_whole", "as_wide"),
    [
        (False, {}, None, GAINED_FOR_EACH),
        (True, {}, LOST_FOR_EACH, None),
        (True, {"redo": "run.1"}, LOST_FOR_EACH, None),
        (True, {"item_list": "list", "for_each": True}, LOST_FOR_EACH, None),
        (True, {"item_list": "list"}, None, None),
        (True, {"item_list": "list", "redo": "run.1"}, None, None),
    ],
)
def test_a_run_goes_on_only_as_the_kind_that_it_began_as(fans_out, inputs, as_whole, as_wide):
    attempt = claim(Kind.TRIGGER, fans_out=fans_out, inputs=Inputs(**inputs)).attempt
    assert (misfit(attempt, WHOLE), misfit(attempt, WIDE)) == (as_whole, as_wide)


@pytest.mark.parametrize(("outcome", "expected"), [(None, None), ("failed", GAINED_FOR_EACH)])
def test_a_message_fans_out_under_a_new_for_each_only_if_it_has_not_begun(outcome, expected):
    move = take_for_task(lock(), WIDE, task(kind=Kind.MESSAGE, outcome=outcome), 0)
    assert misfit(move.attempt, WIDE) == expected


@pytest.mark.parametrize(
    ("fan_out", "as_whole", "as_wide"),
    [
        (None, False, True),
        (FanOut(), False, True),
        (FanOut(suits_any_job=True), True, True),
        (FanOut(suits_any_job=True, halted=True), False, False),
    ],
)
def test_items_are_claimed_only_for_a_job_that_expects_them(fan_out, as_whole, as_wide):
    assert [may_claim_items(lock(fan_out=fan_out), each) for each in (WHOLE, WIDE)] == [as_whole, as_wide]


def test_a_claim_has_the_keys_of_its_time_through_the_last_three_edits():
    editions, former = [spec(retries=n) for n in range(5)], ()
    for n in range(4):
        former = superseded(former, editions[n], editions[n + 1], at(10 * (n + 1)))
    assert superseded(former, editions[4], editions[4], at(50)) == former
    assert [spec_at(at(time), former, editions[4]).retries for time in (5, 15, 20, 39, 40)] == [1, 1, 2, 3, 4]
