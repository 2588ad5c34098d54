"""Whether a slot that is owed falls to this node, and when. The first slot is at 60."""

import pytest

from cronce.model.lock import Status
from cronce.model.slots import (
    LAST,
    AwaitTurn,
    Hold,
    Standpoint,
    decide_slot,
    passes_from,
    slot_goes_first,
    slots_would_wait,
)
from cronce.schedule.catchup import GUARD, OVERLAP, PAUSED, TOO_LATE, Pass, Replace, Run, SlotRules
from cronce.schedule.slots import Schedule, Span
from tests.model.builders import lock

RUNNING = {"status": Status.RUNNING, "locked_at": 0}
FIRST = Span(60, 60, 1)
WE = Standpoint()


def rules(**keys):
    return SlotRules(Schedule(every=60), **keys)


def decide(fields, we=WE, now=60, waited_for=0, **keys):
    return decide_slot(lock(**{"next_slot": 60} | fields), rules(**keys), we, now, waited_for)


@pytest.mark.parametrize(
    ("next_slot", "delay", "now", "expected"),
    [
        (None, 0, 1000, Hold.NOT_DUE),
        (60, 0, 59.999, Hold.NOT_DUE),
        (60, 0, 60, Run(60)),
        (60, 5, 64.999, Hold.NOT_DUE),
        (60, 5, 65, Run(60)),
    ],
)
def test_a_slot_is_due_once_it_and_its_jitter_have_arrived(next_slot, delay, now, expected):
    assert decide({"next_slot": next_slot}, now=now, delay=delay) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"paused": True}, PAUSED),
        ({"paused_at": 50, "resumed_at": 61}, PAUSED),
        ({"locked_at": 0, "ended_at": 61}, OVERLAP),
        ({"status": Status.WAITING, "locked_at": 0}, OVERLAP),
        ({"locked_at": 0, "ended_at": 50, "guard_until": 70}, GUARD),
    ],
)
def test_any_node_skips_a_slot_with_its_reason_while_no_lease_holds_the_lock(fields, expected):
    assert decide(fields, now=62) == Pass(FIRST, "skipped", expected)


def test_only_its_owner_knows_that_a_run_overlaps_a_slot_and_it_waits_for_no_turn():
    assert decide(RUNNING) is Hold.UNDECIDED
    assert decide(RUNNING, Standpoint(runs_it=True, rank=2)) == Pass(FIRST, "skipped", OVERLAP)


def test_a_slot_that_waits_for_the_run_stays_undecided():
    assert decide(RUNNING, Standpoint(runs_it=True), overlap="wait") is Hold.UNDECIDED


@pytest.mark.parametrize(
    "we", [Standpoint(runs_it=True), Standpoint(replaces_for_owner=True, may_start=False, rank=2)]
)
def test_a_run_is_replaced_at_once_by_its_owner_or_by_a_node_that_stands_in(we):
    assert isinstance(decide(RUNNING, we, overlap="replace"), Replace)


def test_a_node_has_one_write_under_way_for_a_job():
    assert decide({}, Standpoint(is_writing=True)) is Hold.UNDECIDED


@pytest.mark.parametrize(
    ("rank", "waited_for", "expected"),
    [(0, 0, Run(60)), (2, 0, AwaitTurn(2)), (2, 59.9, AwaitTurn(2)), (2, 60, Run(60))],
)
def test_a_node_claims_once_those_ahead_of_it_have_had_their_turn(rank, waited_for, expected):
    assert decide({}, Standpoint(rank=rank), now=61, waited_for=waited_for) == expected


def test_a_node_that_cannot_start_the_job_leaves_its_runs_to_others_and_is_the_last_to_skip():
    unable, skip = Standpoint(may_start=False), Pass(FIRST, "skipped", PAUSED)
    assert decide({}, unable, waited_for=60) is Hold.FOR_OTHERS
    assert decide({"paused": True}, unable) == AwaitTurn(LAST)
    assert decide({"paused": True}, unable, waited_for=60) == skip


@pytest.mark.parametrize(
    ("fields", "keys", "passes", "then"),
    [
        ({}, {}, [(60, 180, 3, TOO_LATE)], Run(240)),
        ({}, {"catchup": "none"}, [(60, 180, 3, TOO_LATE)], None),
        ({}, {"catchup": "all", "catchup_window": 100}, [(60, 120, 2, TOO_LATE)], Run(180, behind=True)),
        ({"paused": True}, {}, [(60, 240, 4, PAUSED)], None),
        ({"paused_at": 0, "resumed_at": 130}, {}, [(60, 120, 2, PAUSED), (180, 180, 1, TOO_LATE)], Run(240)),
    ],
)
def test_all_that_is_passed_over_goes_in_one_write_and_the_run_after_it_is_settled_too(
    fields, keys, passes, then
):
    first = decide(fields, now=250, **keys)
    found, run = passes_from(lock(next_slot=60, **fields), rules(**keys), first, 250)
    assert ([(*each.span, each.reason) for each in found], run) == (passes, then)


AFTER_A_RUN = {"next_slot": 60, "locked_at": 50, "ended_at": 200}


@pytest.mark.parametrize(
    ("fields", "keys", "now", "waits", "goes_first"),
    [
        pytest.param(AFTER_A_RUN | {"slots_wait": True}, {}, 201, True, True, id="kept through a task"),
        pytest.param(AFTER_A_RUN, {}, 201, True, False, id="kept through a slot's run"),
        pytest.param(AFTER_A_RUN, {"overlap": "replace"}, 201, True, True, id="it replaced a run"),
        pytest.param(AFTER_A_RUN | {"slots_wait": True}, {"overlap": "skip"}, 201, False, False, id="skip"),
        pytest.param({"next_slot": 60, "slots_wait": True}, {}, 59, True, False, id="yet to come"),
        pytest.param({"next_slot": 60, "slots_wait": True}, {}, 500, False, False, id="owed from an outage"),
        pytest.param(
            AFTER_A_RUN | {"slots_wait": True, "ended_at": 70, "guard_until": 90},
            {},
            71,
            True,
            False,
            id="guard",
        ),
    ],
)
def test_a_kept_slot_and_the_tasks_take_turns(fields, keys, now, waits, goes_first):
    held, ruled = lock(**fields), rules(**{"overlap": "wait"} | keys)
    assert (slots_would_wait(held, ruled, now), slot_goes_first(held, ruled, now)) == (waits, goes_first)


@pytest.mark.parametrize(
    ("slots_wait", "expected"), [(True, Run(3600)), (False, Pass(Span(3600, 3600, 1), "missed", TOO_LATE))]
)
def test_a_slot_that_a_task_has_overtaken_is_still_kept(slots_wait, expected):
    held = lock(next_slot=3600, locked_at=3700, ended_at=4000, slots_wait=slots_wait)
    assert decide_slot(held, SlotRules(Schedule(every=3600), 0, "wait", "none"), WE, 4001) == expected
