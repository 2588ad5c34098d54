"""A run that its node cannot start goes to another, and is none the worse for it."""

import resource
from contextlib import contextmanager

import psutil
import pytest

from cronce import Client
from tests.cluster.task_jobs import unfinished
from tests.support.history import assert_promises_kept
from tests.support.sickness import limited
from tests.support.waiting import wait_for


@pytest.fixture
def client(cluster):
    with Client(cluster.uri) as client:
        yield client


def supervisor_of(node):
    (supervisor,) = psutil.Process(node.pid).children()
    return supervisor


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
    client.enqueue_many("job", range(30))
    cluster.ledger.wait_for_starts("job", node="sick")


def test_a_lone_node_runs_what_it_handed_back_once_it_is_well(cluster, client):
    jobs = {
        "tick": {"command": cluster.ledger.command(), "every": 1},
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
    cluster.ledger.wait_for_more("tick", 2)
    assert [start.payload for start in cluster.ledger.starts("once")] == ["payload"]
    assert not cluster.db.tasks.find_one({"kind": "follower"})
    assert_promises_kept(cluster, "tick")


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
