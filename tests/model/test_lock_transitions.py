"""The changes that are worked out from a lock as it was read."""

import pytest

from cronce.model import lock_transitions as moves
from cronce.model.claim import Attempt, Inputs
from cronce.model.lock import Status, WaitsFor
from cronce.model.run import Kind, Passed, RunState
from cronce.model.spec import Definition
from cronce.schedule import turns
from cronce.schedule.catchup import OVERLAP, PAUSED, RESCHEDULED, TOO_LATE, Pass, Run, SlotRules
from cronce.schedule.slots import Schedule, Span
from tests.model.builders import at, claim, lock, spec, task, waiting

MINUTELY = Schedule(every=60)


def passed(first, last, count, state="skipped", reason=PAUSED):
    return Passed(at(first), at(last), count, RunState(state), reason)


def edited(every=60, digest="newer"):
    return Definition("job", digest, "", spec(every))


@pytest.mark.parametrize(("keys", "kind"), [({}, moves.ClaimSlot), ({"lock": "db"}, moves.LineUpForSlot)])
def test_taking_a_slot_moves_the_cursor_by_one_and_with_a_shared_lock_only_joins_the_line(keys, kind):
    move = moves.take_slot(lock(), spec(fans_out=True, **keys), SlotRules(MINUTELY, 5), Run(60, behind=True))
    step = moves.SlotStep(at(60), at(120), at(65), True, Attempt(Kind.SLOT, 1, fans_out=True))
    assert move == kind(lock(), step)


@pytest.mark.parametrize(
    ("keys", "ended", "guard_until"),
    [
        ({}, 70, 75),
        ({}, 118, 120),
        ({}, 125, None),
        ({"every": None}, 118, 123),
        ({"drift_guard": 0}, 70, None),
        ({"drift_guard": 90}, 70, 160),
    ],
)
def test_the_drift_guard_counts_from_the_end_and_costs_a_slot_only_if_it_was_set(keys, ended, guard_until):
    release = moves.release(claim(spec=spec(**keys)), RunState.SUCCEEDED, ended)
    assert release == moves.Release("succeeded", at(ended), at(guard_until))


@pytest.mark.parametrize(("kind", "slot"), [(Kind.SLOT, 60), (Kind.TRIGGER, 120.001)])
def test_the_automatic_guard_ends_when_the_next_slot_arrives_with_its_jitter(kind, slot):
    arrival = 120 + turns.jitter("job", 30)
    release = moves.release(claim(kind, slot=slot, spec=spec(jitter=30)), RunState.FAILED, arrival - 1)
    assert at(120) < release.guard_until == at(arrival)


def test_a_lost_run_ends_when_it_was_claimed_and_leaves_no_guard():
    release = moves.release(claim(spec=spec(drift_guard=90)), RunState.LOST, 500)
    assert release == moves.Release("lost", at(61), None)


@pytest.mark.parametrize(
    ("latest", "expected"),
    [
        (None, passed(180, 240, 2)),
        (passed(60, 120, 2), passed(60, 240, 4)),
        (passed(60, 60, 1), passed(180, 240, 2)),
        (passed(60, 120, 2, reason=OVERLAP), passed(180, 240, 2)),
    ],
)
def test_consecutive_slots_that_are_passed_over_for_one_reason_share_a_record(latest, expected):
    move = moves.pass_over(lock(passed=latest), MINUTELY, [Pass(Span(180, 240, 2), "skipped", PAUSED)])
    assert (move.records, move.next_slot) == ((expected,), at(300))


@pytest.mark.parametrize("last_decided", [150, 180], ids=["directly", "after a reservation was reopened"])
def test_a_record_does_not_grow_across_a_slot_that_ran_under_an_earlier_schedule(last_decided):
    ran_at_150 = lock(passed=passed(60, 120, 2), last_decided=last_decided)
    move = moves.pass_over(ran_at_150, MINUTELY, [Pass(Span(180, 240, 2), "skipped", PAUSED)])
    assert move.records == (passed(180, 240, 2),)


def test_each_reason_in_one_move_of_the_cursor_has_its_record():
    passes = [Pass(Span(60, 60, 1), "skipped", PAUSED), Pass(Span(120, 180, 2), "missed", TOO_LATE)]
    move = moves.pass_over(lock(), MINUTELY, passes)
    assert (move.records, move.next_slot) == (
        (passed(60, 60, 1), passed(120, 180, 2, "missed", TOO_LATE)),
        at(240),
    )


@pytest.mark.parametrize(
    ("fields", "every", "now", "next_slot", "records"),
    [
        pytest.param({}, 60, 1000, 60, (), id="another edit leaves the slots alone"),
        pytest.param({}, 3600, 30, 3600, (), id="nothing is owed"),
        pytest.param({}, None, 30, None, (), id="no schedule any more"),
        pytest.param({"next_slot": None, "spec": spec(None)}, 60, 130, 180, (), id="a first schedule"),
        pytest.param(
            {}, 3600, 190, 180, (passed(60, 120, 2, "missed", RESCHEDULED),), id="the newest is kept"
        ),
        pytest.param({}, 10, 195, 200, (passed(60, 180, 3, "missed", RESCHEDULED),), id="it is overtaken"),
        pytest.param({"paused": True}, 10, 195, 200, (passed(60, 180, 3),), id="paused"),
        pytest.param({"next_slot": 120, "last_decided": 60}, 30, 59.9, 90, (), id="the cursor is ahead"),
    ],
)
def test_a_changed_schedule_starts_from_now_and_records_what_it_leaves(
    fields, every, now, next_slot, records
):
    move = moves.adopt(lock(**{"next_slot": 60} | fields), edited(every), now)
    assert (move.next_slot, move.records) == (at(next_slot), records)


def test_a_definition_keeps_the_place_at_which_it_was_first_seen_among_the_last_32():
    assert moves.adopt(lock(seen=("old", "new")), edited(), 0).seen == ("old", "new", "newer")
    assert moves.adopt(lock(seen=("old", "new")), edited(digest="old"), 0).seen == ("old", "new")
    many = tuple(map(str, range(32)))
    assert moves.adopt(lock(seen=many), edited(), 0).seen == (*many[1:], "newer")


@pytest.mark.parametrize(("every", "next_slot"), [(60, 120), (None, None)])
def test_a_new_job_never_fires_for_a_time_that_has_passed(every, next_slot):
    assert moves.create(edited(every), 60).next_slot == at(next_slot)


def test_only_a_reservation_is_reopened_and_only_while_no_later_slot_has_been_decided():
    assert moves.reopen(claim(reserved=True)) == moves.Reopen("job", "token")
    assert moves.reopen(claim(reserved=True, cursor_moved_on=True)) is None
    assert moves.reopen(claim()) is None


@pytest.mark.parametrize(("own", "in_history", "expected"), [(0, 0, 1), (2, 0, 3), (0, 4, 5), (3, 3, 4)])
def test_a_tasks_attempt_is_numbered_after_its_own_and_those_in_history(own, in_history, expected):
    assert moves.take_for_task(lock(), spec(), task(attempt=own), in_history).attempt.number == expected


@pytest.mark.parametrize(("keys", "kind"), [({}, moves.ClaimForTask), ({"lock": "db"}, moves.LineUpForTask)])
@pytest.mark.parametrize(("work", "expected"), [(None, "task"), ("job@slot", "job@slot")])
def test_a_tasks_run_has_its_slot_its_work_and_its_inputs(keys, kind, work, expected):
    inputs = Inputs(payload="1")
    move = moves.take_for_task(lock(), spec(**keys), task(work=work, inputs=inputs), 0)
    assert move == kind(lock(), at(5), Attempt(Kind.TRIGGER, task="task", work=expected, inputs=inputs))


@pytest.mark.parametrize(
    ("keys", "inputs"), [({"fans_out": True}, {}), ({}, {"item_list": "task"}), ({}, {"redo": "run.1"})]
)
def test_a_task_fans_out_if_its_job_does_or_it_brings_items(keys, inputs):
    assert moves.take_for_task(lock(), spec(**keys), task(inputs=Inputs(**inputs)), 0).attempt.fans_out


@pytest.mark.parametrize(
    ("fields", "may"),
    [
        ({}, True),
        ({"waits_for": WaitsFor.RETRY, "ready_at": 10}, True),
        ({"waits_for": WaitsFor.RETRY, "ready_at": 10.001}, False),
        ({"waits_for": WaitsFor.ITEMS}, False),
        ({"paused": True}, False),
        ({"cancel": "by me"}, False),
    ],
)
def test_a_waiting_run_is_claimed_when_it_is_ready_and_neither_paused_nor_cancelled(fields, may):
    held = waiting(**fields)
    assert moves.claim_waiting(held, at(10)) == (moves.ClaimWaiting(held) if may else None)


def test_only_a_run_that_is_under_way_can_be_cancelled():
    assert [status for status in Status if moves.request_cancel(lock(status=status), "why")] == [
        "running",
        "waiting",
    ]
