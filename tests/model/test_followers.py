"""Which runs have a follower, and what it is told."""

import json

import pytest

from cronce.model.claim import Inputs, Item
from cronce.model.followers import describe_parent, follower_task, is_in_use
from cronce.model.lock import Follower
from tests.model.builders import at, claim, ending, lease, members, spec


def follower(job="report", **keys):
    return Follower(job, "new", spec(None, after="job", **keys))


def test_a_followers_id_is_the_one_that_release_1_derives():
    """Or an old and a new node that wind up the same run would each create one."""
    added = follower_task(
        follower(), claim(run_id="job@20270301T023000Z.1"), ending("succeeded"), "{}", at(9)
    )
    assert added.id == "after-a10ee66fa87f06c817b65c51"


def test_a_follower_waits_for_its_own_lock_with_its_parents_slot():
    added = follower_task(follower(), claim(), ending("succeeded"), "{}", at(99))
    assert (added.job, added.kind, added.state, added.slot) == ("report", "follower", "pending", at(60))
    assert added.inputs == Inputs(parent="{}", parent_run_id="run.1")


@pytest.mark.parametrize(
    ("same_node", "holder", "recorded", "expected"),
    [(True, "a", None, "a"), (True, None, "b", "b"), (False, "a", "b", None)],
)
def test_same_node_pins_a_follower_to_where_its_parent_ran(same_node, holder, recorded, expected):
    parent = claim(node=holder), ending("succeeded", node=recorded)
    assert follower_task(follower(same_node=same_node), *parent, "{}", at(9)).inputs.pinned_to == expected


@pytest.mark.parametrize(
    ("enabled", "declared", "others_have", "expected"),
    [
        (True, ["job", "report"], "old", True),
        (False, ["job", "report"], "new", False),
        (True, ["job"], "old", False),
        (True, ["job"], "new", True),
        (True, [], "old", True),
    ],
)
def test_a_follower_that_was_disabled_or_dropped_gets_no_runs(enabled, declared, others_have, expected):
    assert is_in_use(follower(enabled=enabled), declared, members(lease(has=others_have))) == expected


def test_a_follower_is_told_how_its_parent_ended():
    told = json.loads(describe_parent(claim(), ending("lost"), [], '{"n": 1}'))
    plain = {"run_id": "run.1", "job": "job", "state": "lost", "counts": {}, "failed_items": []}
    assert told == plain | {"payload": {"n": 1}}


def test_a_fan_outs_follower_gets_the_counts_and_the_failed_items_that_fit_in_32_kib():
    items = [Item(json.dumps(letter * 8000, ensure_ascii=False), n) for n, letter in enumerate("äöü")]
    told = json.loads(describe_parent(claim(), ending("failed", total=10, failed=3), items, None))
    assert told["counts"] == {"total": 10, "succeeded": 7, "failed": 3}
    assert (told["failed_items"], told["payload"]) == (["ä" * 8000, "ö" * 8000], None)
