"""Which runs have a follower, and what it is told."""

import json

import pytest

from cronce.model.claim import Inputs, Item
from cronce.model.followers import ParentRun, follower_id, follower_task, follows, is_in_use
from cronce.model.lock import Follower
from cronce.model.origin import Origin
from cronce.model.run import RunState
from tests.model.builders import at, lease, members, spec


def follower(job="report", **keys):
    return Follower(job, "new", spec(None, after="job", **keys))


def parent(job="job", state="succeeded", **fields):
    return ParentRun(job, RunState(state), **{"run_id": "run.1"} | fields)


def task_after(*parents, **keys):
    return follower_task("id", follower(**keys), parents, Origin("job", "run", at(60)), at(99))


def test_a_followers_id_is_the_one_that_release_1_derives():
    """Or an old and a new node that wind up the same run would each create one."""
    assert follower_id("report", "job@20270301T023000Z.1") == "after-a10ee66fa87f06c817b65c51"


def test_a_follower_waits_for_its_own_lock_with_its_parents_slot():
    added = task_after(parent())
    assert (added.job, added.kind, added.state, added.slot) == ("report", "follower", "pending", at(60))
    assert added.inputs == Inputs(parent=added.inputs.parent, origin="job@run", parent_run_id="run.1")


@pytest.mark.parametrize(("same_node", "expected"), [(True, "b"), (False, None)])
def test_same_node_pins_a_follower_to_where_the_first_parent_that_ran_did(same_node, expected):
    parents = parent("x", "skipped", run_id=None), parent("y", node="b"), parent("z", node="c")
    assert task_after(*parents, same_node=same_node).inputs.pinned_to == expected


@pytest.mark.parametrize("when", ["success", "failure", "always"])
def test_a_run_that_had_nothing_to_do_has_no_follower(when):
    assert not follows(when, RunState.SKIPPED)


def test_a_result_is_stored_apart_from_what_release_1_reads():
    given = task_after(parent(result='{"$set": 1}')).inputs
    assert json.loads(given.parents) == {"job": json.loads(given.parent) | {"result": {"$set": 1}}}
    assert "result" not in json.loads(given.parent)


def test_a_wide_join_is_told_as_many_results_as_a_document_holds():
    told = task_after(
        *(parent(f"job-{n}", result=json.dumps("x" * 65_000)) for n in range(300))
    ).inputs.parents
    results = [each["result"] for each in json.loads(told).values()]
    assert len(told) < 9 * 2**20
    assert (len(results), all(results[:128]), results[-1]) == (300, True, None)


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
    told = json.loads(task_after(parent(state="lost", payload='{"n": 1}')).inputs.parent)
    plain = {"run_id": "run.1", "job": "job", "state": "lost", "counts": {}, "failed_items": []}
    assert told == plain | {"payload": {"n": 1}}


def test_a_fan_outs_follower_gets_the_counts_and_the_failed_items_that_fit_in_32_kib():
    items = [Item(json.dumps(letter * 8000, ensure_ascii=False), n) for n, letter in enumerate("äöü")]
    told = json.loads(
        task_after(parent(state="failed", total=10, failed=3, failed_items=items)).inputs.parent
    )
    assert told["counts"] == {"total": 10, "succeeded": 7, "failed": 3}
    assert (told["failed_items"], told["payload"]) == (["ä" * 8000, "ö" * 8000], None)
