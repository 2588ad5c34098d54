"""What a job can ask for as it ends, and the result of a fan-out."""

from dataclasses import replace

import pytest

from cronce.model.beside import is_skipped
from cronce.model.claim import Attempt, Ended, Item
from cronce.model.completion import decided, note_messages
from cronce.model.condition import is_late
from cronce.model.each_node import for_a_retry, node_items, why_stranded
from cronce.model.edits import GAINED_EACH_NODE, LOST_EACH_NODE, misfit
from cronce.model.fanout import with_results
from cronce.model.origin import Origin
from cronce.model.pipeline_view import stand_in
from cronce.model.run import Count, Kind, Retry, Sequel
from tests.model.builders import at, claim, ending, health, lease, members, spec, task, waiting


@pytest.mark.parametrize(
    ("state", "asked", "failures", "expected"),
    [
        ("failed", {}, 0, Retry(10, Count.FAILURES)),
        ("failed", {"retry_after": 0.5}, 0, Retry(0.5, Count.FAILURES)),
        ("failed", {"retry_after": 0.5}, 1, Sequel.NOTHING),
        ("failed", {"is_final": True}, 0, Sequel.NOTHING),
        ("failed", {"is_final": True, "batch": "run.1"}, 0, Retry(0, None)),
        ("failed", {"retry_after": 30, "batch": "run.1"}, 0, Retry(30, None)),
        ("skipped", {}, 0, Sequel.NOTHING),
        ("skipped", {"batch": "run.1"}, 0, Sequel.NOTHING),
    ],
)
def test_what_follows(state, asked, failures, expected):
    ended = Ended(claim(spec=spec(retries=1), failures=failures), ending(state, **asked))
    assert decided(ended).outcome.sequel == expected


@pytest.mark.parametrize(("other", "expected"), [("succeeded", "succeeded"), ("failed", "failed")])
def test_a_skip_hides_no_other_outcome_of_a_queue(other, expected):
    for states in ((other, "skipped"), ("skipped", other)):
        (noted,) = note_messages([(claim(Kind.MESSAGE), ending(state)) for state in states])
        assert noted.state == expected


def test_a_skip_keeps_a_job_from_being_late():
    late = [is_late(spec(expect_success_every=60), health(last_skip_at=100), at(now)) for now in (160, 161)]
    assert late == [False, True]


def test_a_job_is_not_late_before_it_is_starting():
    late = [is_late(spec(expect_success_every=60, first_slot=100), health(), at(now)) for now in (160, 161)]
    assert late == [False, True]


def record(**fields):
    return replace(stand_in(Origin("job", "work", at(0)), Kind.SLOT), **fields)


@pytest.mark.parametrize(
    ("total", "results", "redone", "expected"),
    [
        (3, {2: '"c"', 0: "1"}, None, '[1,null,"c"]'),
        (3, {1: "2"}, record(result='[1,null,"c"]'), '[1,2,"c"]'),
        (2, {}, record(result="[1,null]"), "[1,null]"),
        (1_000_000, {}, None, None),
        (0, {}, None, "[]"),
    ],
)
def test_a_fan_outs_result_is_its_items_in_order(total, results, redone, expected):
    whole = with_results(ending("succeeded", total=total), results, redone)
    assert (whole.result, whole.reason) == (expected, None)


@pytest.mark.parametrize(("total", "results"), [(3, None), (20_000, {0: "1"}), (1_000_000, {0: "1"})])
def test_one_that_is_too_large_is_dropped_whole_also_after_a_retry(total, results):
    first = with_results(ending("failed", total=total, reason="1 failed"), results, None)
    second = with_results(ending("succeeded", total=3), {0: "1"}, record(reason=first.reason))
    assert (first.result, second.result) == (None, None)
    assert first.reason == f"1 failed; {second.reason}"
    assert "64 KiB" in second.reason


@pytest.mark.parametrize(
    ("all_caught_up", "behind", "open_runs", "slots_waiting", "expected"),
    [
        (False, False, 1, 0, False),
        (False, False, 2, 1, True),
        (True, False, 2, 0, True),
        (True, True, 2, 0, False),
        (True, False, 2, 1, False),
        (True, False, 2, 1000, True),
    ],
)
def test_a_slot_at_the_limit_is_skipped_unless_it_is_in_a_backlog(
    all_caught_up, behind, open_runs, slots_waiting, expected
):
    lock = waiting(spec=spec(overlap="allow", max_parallel=2, catches_up_all=all_caught_up), behind=behind)
    assert is_skipped(lock, open_runs, slots_waiting) == expected


def test_an_item_for_one_node_is_not_run_again_when_lost():
    lost = claim(Kind.ITEM, item=Item('"a"', 0, lease="a"), spec=spec(on_lost="rerun"))
    assert decided(Ended(lost, ending("lost"))).outcome.sequel is Sequel.NOTHING


@pytest.mark.parametrize(
    ("node", "waited", "expected"),
    [
        (lease(), 1000, None),
        (lease("b"), 0, "died"),
        (lease(draining=True), 0, "drained"),
        (lease(unwell=True), 59, None),
        (lease(unwell=True), 61, "unwell"),
        (lease(has="old"), 61, "no longer has"),
    ],
)
def test_when_an_item_waits_for_its_node_in_vain(node, waited, expected):
    why = why_stranded(task(item=node_items([lease()])[0], ready_at=0), "new", members(node), at(waited))
    assert expected in why if expected else why is None


def test_a_retry_finds_restarted_nodes_by_name_and_each_only_once():
    failed = [Item('"a"', n, lease=old) for n, old in enumerate(("a", "gone", "also gone"))]
    able = [lease(), replace(lease(), id="restarted"), lease("b")]
    assert [item.lease for item in for_a_retry(failed, able)] == ["a", "restarted", "also gone"]


def test_nodes_and_other_items_are_different_kinds_of_job():
    over_nodes, over_items = (
        Attempt(Kind.SLOT, fans_out=True, each_node=True),
        Attempt(Kind.SLOT, fans_out=True),
    )
    assert misfit(over_nodes, spec(fans_out=True)) == LOST_EACH_NODE
    assert misfit(over_items, spec(fans_out=True, each_node=True)) == GAINED_EACH_NODE
    assert misfit(over_nodes, spec(fans_out=True, each_node=True)) is None
