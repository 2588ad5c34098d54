"""A run that its node cannot start goes to another, and is none the worse for it."""

import resource
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.cluster.task_jobs import unfinished
from tests.support.history import assert_promises_kept
from tests.support.points import Point
from tests.support.sickness import limited, supervisor_of
from tests.support.waiting import wait_for


@contextmanager
def without_room(node):
    with limited(supervisor_of(node), resource.RLIMIT_FSIZE, 0):
        yield


@pytest.mark.parametrize("count", [100, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_node_with_no_room_for_temporary_files_spoils_no_message(cluster, client, count):
    cluster.write({"job": {"command": cluster.ledger.command()}})
    sick, *_ = cluster.start_all("sick", "b", "c")
    with without_room(sick):
        client.enqueue_many("job", range(count))
        wait_for(lambda: not unfinished(cluster), 180)
        assert "handed back" in sick.log()
        assert "temporary folder" in cluster.cli("nodes").stdout
    assert [run["state"] for run in cluster.runs("job") if "did not start" not in (run["reason"] or "")] == [
        "succeeded"
    ] * count
    assert sorted(start.payload for start in cluster.ledger.starts("job")) == list(range(count))
    assert not cluster.db.tasks.find_one({"$or": [{"failures": {"$gt": 0}}, {"losses": {"$gt": 0}}]})

    wait_for(lambda: sick.lease()["ready"], 60)
    # Until the others have heard that it is well, they share out the messages between themselves.
    wait_for(
        lambda: client.enqueue_many("job", range(30)) and cluster.ledger.starts("job", node="sick"),
        60,
        interval=1,
    )


def test_a_lone_node_runs_what_it_handed_back_once_it_is_well(cluster, client):
    jobs = {
        "once": {"command": cluster.ledger.command(), "lock": "db"},
        "mourner": {"command": cluster.ledger.command(), "after": "once", "when": "failure"},
    }
    cluster.write(jobs)
    node = cluster.start("a")
    with limited(supervisor_of(node), resource.RLIMIT_NOFILE, 3):
        task = client.trigger("once", "payload")
        wait_for(lambda: "handed back" in node.log())
        (waiting,) = wait_for(lambda: list(cluster.db.job_locks.find({"waits_for": "retry"}, limit=1)))
        assert not waiting.keys() & {"lease", "holds", "failing_since"}

    assert client.wait(task, 60)["state"] == "succeeded"
    assert [start.payload for start in cluster.ledger.starts("once")] == ["payload"]
    assert not cluster.db.tasks.find_one({"kind": "follower"})


def test_a_slot_that_is_handed_back_is_caught_up_like_one_that_no_node_could_claim(cluster):
    cluster.write(
        {"tick": {"command": cluster.ledger.command(), "every": 1, "catchup": "all", "overlap": "wait"}}
    )
    node = cluster.start("a")
    cluster.ledger.wait_for_starts("tick")
    with limited(supervisor_of(node), resource.RLIMIT_NOFILE, 3):
        wait_for(lambda: "handed back" in node.log())
        owed = cluster.lock("tick")["next_slot"]
        wait_for(lambda: datetime.now(UTC) > owed + timedelta(seconds=3))
    cluster.ledger.wait_for_starts("tick", slot=owed + timedelta(seconds=3))
    for seconds in range(3):
        assert len(cluster.ledger.starts("tick", slot=owed + timedelta(seconds=seconds), attempt=1)) == 1
    assert_promises_kept(cluster, "tick")


@pytest.mark.parametrize("ask", ["trigger", pytest.param("enqueue", marks=pytest.mark.slow)])
def test_a_hand_back_that_lands_after_recovery_has_begun_frees_nothing(cluster, client, ask):
    cluster.write({"job": {"command": cluster.ledger.command(), "on_lost": "record"}})
    to_sick, to_well = cluster.proxy(), cluster.proxy()
    sick = cluster.start("sick", proxy=to_sick)
    hand_back = to_sick.delay_requests(Point.RELEASE if ask == "trigger" else Point.HAND_BACK_TASKS)
    with without_room(sick):
        task = getattr(client, ask)("job", "payload")
        wait_for(lambda: hand_back.hits)
    cluster.start("well", proxy=to_well)
    write_off = to_well.delay_requests(Point.WRITE_OFF)
    sick.kill()
    wait_for(lambda: write_off.hits)
    to_sick.heal()
    time.sleep(1.5)  # In which the well node would start it.
    to_well.heal()
    assert client.wait(task, 60)["state"] == "lost"
    assert cluster.ledger.starts() == []


def test_a_job_that_is_itself_broken_fails_and_takes_no_node_out(cluster, client):
    broken = {"no-folder": {"cwd": "/no/such/folder"}, "no-shell": {"shell": "/no/such/shell"}}
    cluster.write({name: {"command": "true"} | keys for name, keys in broken.items()})
    node = cluster.start("a")
    for name in broken:
        client.enqueue_many(name, range(20))
    wait_for(lambda: not unfinished(cluster), 60)
    assert [run["state"] for run in cluster.runs()] == ["failed"] * 40
    assert "handed back" not in node.log()
    assert node.lease()["ready"]
