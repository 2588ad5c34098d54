"""A fan-out's items, and how its run ends."""

import pytest

from cronce.model.claim import Inputs, Item
from cronce.model.fanout import ending_of, item_tasks
from cronce.model.run import Kind, Run, RunState
from tests.model.builders import at, claim, ending

ITEM = Item('"x"', 3)
SEALED = Run(
    id="run.1",
    job="job",
    kind=Kind.SLOT,
    attempt=1,
    state=RunState.RUNNING,
    slot=at(60),
    recorded_at=at(61),
    started_at=at(62),
    node="b",
    total=2000,
)


@pytest.mark.parametrize(("total", "expected"), [(10, "run.1-3"), (11, "run.1-03"), (1001, "run.1-0003")])
def test_the_ids_of_items_derive_from_their_run_and_sort_by_position(total, expected):
    assert [added.id for added in item_tasks(claim(), [ITEM], total, at(70))] == [expected]


def test_an_item_is_held_with_its_runs_slot_and_its_turn_moves_on_with_each_run():
    (added,) = item_tasks(claim(fence=7), [ITEM], 5, at(70))
    assert (added.state, added.slot, added.item, added.turn) == ("held", at(60), ITEM, 10)
    assert added.inputs == Inputs(parent_run_id="run.1")


@pytest.mark.parametrize(
    ("given", "source"), [({}, None), ({"payload": "1"}, "task"), ({"parent": "{}"}, "task")]
)
def test_items_point_to_their_runs_payload_and_parent_and_have_no_copy(given, source):
    (added,) = item_tasks(claim(Kind.TRIGGER, inputs=Inputs(**given)), [ITEM], 5, at(70))
    assert (added.inherits_from, added.inputs) == (source, Inputs(parent_run_id="run.1"))


@pytest.mark.parametrize(
    ("cancel", "failed", "state", "reason"),
    [
        (None, 0, "succeeded", None),
        ("by me", 0, "succeeded", None),
        (None, 1200, "failed", "1,200 of 2,000 items failed"),
        ("by me", 1, "cancelled", "by me"),
    ],
)
def test_a_fan_out_succeeds_if_all_its_items_did(cancel, failed, state, reason):
    expected = ending(state, reason=reason, started_at=at(62), node="b", total=2000, failed=failed)
    assert ending_of(claim(cancel=cancel), SEALED, failed, at(70)) == expected


def test_a_fan_out_ends_even_if_history_has_lost_its_record():
    expected = ending("failed", reason="1 of 1 item failed", total=1, failed=1)
    assert ending_of(claim(), None, 1, at(70)) == expected
