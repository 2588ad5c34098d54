"""`rate_limit`, held against the times at which the jobs' own code began."""

import pytest

from tests.cluster.task_jobs import obedient, unfinished
from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.points import Point
from tests.support.waiting import wait_for

SLOW_IMPORT = """
import time
from tests.support.ledger import record, record_async
time.sleep(2.5)
"""
GATED_IMPORT = """
import os, time
from tests.support.ledger import record, record_async
while not os.path.exists(os.environ["GATE"]):
    time.sleep(0.02)
"""


@pytest.fixture(autouse=True)
def new_features(cluster):
    cluster.allow_new_features()


def assert_within(starts, limit, window=1.0):
    times = sorted(start.time for start in starts)
    assert len(times) > limit
    assert min(later - earlier for earlier, later in zip(times, times[limit:], strict=False)) >= window


def test_it_holds_across_nodes_with_wrong_clocks_and_counts_retries_items_and_firings(cluster, client):
    cluster.write({"call": obedient(cluster, rate_limit="10/s", retries=1, retry_delay=0)})
    cluster.start("a")
    cluster.start("fast", clock=30)
    cluster.start("slow", clock=-30)
    client.enqueue_many("call", [{"fail": 1}] * 10)
    client.enqueue_each("call", range(10))
    client.schedule_many("call", [{"key": f"{n}", "at": "2020-01-01T00:00Z"} for n in range(10)])
    cluster.ledger.wait_for_starts("call", 40)
    wait_for(lambda: not unfinished(cluster))
    assert len(cluster.ledger.starts()) == 40
    assert_within(cluster.ledger.starts(), 10)


def test_it_holds_on_a_node_that_asks_far_ahead_after_a_slow_grant(cluster, client):
    cluster.write({"call": obedient(cluster, rate_limit="2/s")})
    cluster.start("a", proxy=(proxy := cluster.proxy()))
    client.wait(client.enqueue("call"), 30)
    for _ in range(3):
        before = len(cluster.ledger.starts())
        proxy.delay_requests(Point.TAKE_STARTS, 0.2, times=1)
        client.enqueue_many("call", range(4))
        cluster.ledger.wait_for_starts("call", before + 4)
    assert_within(cluster.ledger.starts(), 2)


def test_firings_are_not_held_until_their_turn_even_behind_messages_that_were(cluster, client):
    cluster.write({"call": obedient(cluster, rate_limit="2/s")})
    cluster.start("a", proxy=(proxy := cluster.proxy()))
    client.wait(client.enqueue("call"), 30)
    client.pause("call")
    client.enqueue_many("call", range(2))
    client.resume("call")
    proxy.delay_requests(Point.TAKE_STARTS, 0.2, times=1)
    client.schedule_many("call", [{"key": f"{n}", "at": "2020-01-01T00:00Z"} for n in range(4)])
    cluster.ledger.wait_for_starts("call", 7)
    wait_for(lambda: not unfinished(cluster))
    assert [(run["state"], run["attempt"]) for run in cluster.runs()] == [("succeeded", 1)] * 7
    assert_within(cluster.ledger.starts(), 2)


def test_a_limited_queue_holds_no_place_and_why_says_that_it_waits(cluster, client):
    jobs = {"call": obedient(cluster, rate_limit="3/h", batch=2), "other": obedient(cluster)}
    cluster.write(jobs, max_running_per_node=1)
    cluster.start("a")
    client.enqueue_many("call", range(10))
    assert [start.payload for start in cluster.ledger.wait_for_starts("call", 2)] == [[0, 1], [2]]
    assert client.wait(client.enqueue("other"), 30)["state"] == "succeeded"
    assert len(client.tasks("call", state="waiting")) == 7
    assert "waiting for its rate limit (`rate_limit: 3/h`); the next may start in 1h" in client.why("call")
    assert "limit" not in client.why("other")

    cluster.write(jobs | {"call": jobs["call"] | {"rate_limit": "5/h"}}, max_running_per_node=1)
    assert cluster.ledger.wait_for_starts("call", 3)[-1].payload == [3, 4]


def test_messages_under_a_shared_lock_keep_to_it_and_do_not_hold_up_the_other_jobs(cluster, client):
    cluster.write(
        {
            "call": obedient(cluster, rate_limit="2/h", lock="db", run_on="x"),
            "other": obedient(cluster, lock="db", run_on="y"),
        }
    )
    cluster.start("a", "--tag", "x")
    cluster.start("b", "--tag", "y")
    client.enqueue_many("call", range(3))
    wait_for(lambda: len(cluster.runs("call", state="succeeded")) == 2 and "rate limit" in client.why("call"))
    assert client.wait(client.trigger("other"), 30)["state"] == "succeeded"
    assert len(cluster.ledger.starts("call")) == 2


def test_the_few_starts_go_to_the_highest_priorities_whichever_node_gets_them(cluster, client):
    cluster.write({"call": obedient(cluster, rate_limit="3/h")})
    cluster.start_all("a", "b", "c")
    client.pause("call")
    client.enqueue_many("call", ["low"] * 300)
    client.enqueue_many("call", ["high"] * 3, priority=1)
    client.resume("call")
    assert [start.payload for start in cluster.ledger.wait_for_starts("call", 3)] == ["high"] * 3


@pytest.mark.parametrize("function", ["record_async", pytest.param("record", marks=pytest.mark.slow)])
def test_calls_do_not_pile_up_behind_a_slow_import(cluster, client, function):
    cluster.write_config(SLOW_IMPORT, "slow.py")
    cluster.write({"call": cluster.ledger.call() | {"call": f"slow:{function}", "rate_limit": "3/s"}})
    cluster.start("a")
    client.enqueue_many("call", range(6))
    assert_within(cluster.ledger.wait_for_starts("call", 6), 3)


@pytest.mark.parametrize(
    "write", [Point.CONFIRM_STARTS, pytest.param(Point.CLAIM_TASKS, marks=pytest.mark.slow)]
)
def test_it_holds_and_goes_on_when_a_node_dies_with_a_grant(cluster, client, write):
    cluster.write({"call": obedient(cluster, rate_limit="5/s")}, lease="3s")
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    held = proxy.delay_requests(write)
    cluster.start("b")
    client.drain("b")
    wait_for(lambda: "taking no new work" in cluster.node("b").log())
    client.enqueue_many("call", range(10))
    wait_for(lambda: held.hits)
    doomed.lose_host()
    client.drain("b", undo=True)
    wait_for(lambda: not unfinished(cluster))
    assert_within(cluster.ledger.starts(), 5)


@pytest.mark.parametrize("function", ["record", pytest.param("record_async", marks=pytest.mark.slow)])
def test_calls_that_a_frozen_node_has_yet_to_begin_lose_their_turn(cluster, client, function):
    cluster.write_config(GATED_IMPORT, "slow.py")
    cluster.write({"call": cluster.ledger.call() | {"call": f"slow:{function}", "rate_limit": "3/s"}})
    frozen = cluster.start("a", env={"GATE": str(gate := cluster.folder / "gate")})
    client.enqueue_many("call", range(12))
    wait_for(lambda: len(cluster.runs(state="running")) == 3)
    frozen.freeze()
    cluster.start("b", env={"GATE": str(cluster.folder)})
    cluster.ledger.wait_for_starts("call", 3)
    gate.touch()
    cluster.ledger.wait_for_starts("call", 9)
    frozen.thaw()
    wait_for(lambda: not unfinished(cluster))
    assert len(cluster.ledger.starts()) == 12
    assert_within(cluster.ledger.starts(), 3)
    assert {run["reason"] for run in cluster.runs(state="lost")} == {
        "it did not start: its turn under `rate_limit` had passed"
    }


@pytest.mark.slow
def test_it_holds_through_a_failover():
    with servers.replica_set(3) as server, Cluster(server) as cluster:
        cluster.allow_new_features()
        cluster.write({"call": obedient(cluster, rate_limit="10/s")})
        cluster.start_all("a", "b", "c")
        cluster.cli("enqueue", "call", "--file", "-", input="1\n" * 100)
        cluster.ledger.wait_for_starts("call", 25)
        server.primary().kill()
        assert_within(cluster.ledger.wait_for_starts("call", 100, 120), 10)
