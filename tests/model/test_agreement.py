"""Whose definition wins. The cluster met `old` first, and then `new`."""

import pytest

from cronce.model.agreement import is_rollback, is_unseen, takes_over
from tests.model.builders import lease, lock, members

SEEN = ("old", "new")


def test_only_a_definition_that_the_cluster_has_never_met_wins_at_once():
    assert [is_unseen(ours, lock(seen=SEEN)) for ours in (*SEEN, "newer")] == [False, False, True]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        pytest.param({}, False, id="an old node that restarts does not reverse a rollout"),
        pytest.param({"has": "old"}, True, id="reloaded"),
        pytest.param({"expired": True}, True, id="dead"),
        pytest.param({"draining": True}, True, id="drained"),
        pytest.param({"stopping": True}, True, id="stopping"),
        pytest.param({"has": "new, untagged"}, True, id="it could not run the job"),
    ],
)
def test_the_definition_before_takes_over_when_no_node_that_takes_work_has_the_winning_one(other, expected):
    assert takes_over("old", lock(seen=SEEN), members(lease("a", "old"), lease("b", **other))) == expected


@pytest.mark.parametrize(("holds", "expected"), [("old", True), ("new", False)])
def test_the_newer_definition_comes_back_with_its_node_and_is_written_once(holds, expected):
    nodes = members(lease("a", "old"), lease("b", "new"))
    assert takes_over("new", lock(definition=holds, seen=SEEN), nodes) == expected


@pytest.mark.parametrize(
    ("ours", "holds", "expected"), [("old", "new", True), ("new", "old", False), ("old", "forgotten", False)]
)
def test_it_is_a_rollback_if_the_definition_that_holds_was_first_seen_later(ours, holds, expected):
    assert is_rollback(ours, lock(definition=holds, seen=SEEN)) == expected
