"""Queues beside other work, and the tasks that a node claims ahead of a place."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.cluster.task_jobs import obedient, unfinished
from tests.support.points import Point
from tests.support.waiting import wait_for

# With few places, calls on a busy machine end too slowly for anything to be claimed ahead.
PLACES = 16
HELD = {"until": "gate"}


def running(cluster):
    return cluster.db.tasks.count_documents({"state": "running"})


def stock_up(cluster, client):
    """Brief messages make the node claim ahead, and then some that block hold all its places."""
    client.pause("work")
    client.enqueue_many("work", [None] * 300 + [HELD] * PLACES + ["behind"] * 300)
    client.resume("work")
    wait_for(lambda: len(cluster.ledger.starts()) == 300 + PLACES, interval=0.01)


def open_the_gate(cluster):
    (cluster.folder / "gate").touch()
    wait_for(lambda: not unfinished(cluster), interval=0.1)


def stuck_with_stock(cluster, client, **settings):
    """A node whose attempt to put its stock back hangs."""
    cluster.write({"work": obedient(cluster)}, max_running_per_node=PLACES, **settings)
    proxy = cluster.proxy()
    putting_back = proxy.delay_requests(Point.PUT_BACK)
    node = cluster.start("a", proxy=proxy)
    stock_up(cluster, client)
    wait_for(lambda: putting_back.hits)
    return node, proxy


def test_slow_messages_leave_places_for_slots_triggers_and_another_queue(cluster, client):
    tick = cluster.ledger.async_call() | {"every": "1s"}
    cluster.write({"slow": obedient(cluster), "tick": tick, "other": obedient(cluster)})
    cluster.start("a")
    client.enqueue_many("slow", [HELD] * 100)
    cluster.ledger.wait_for_starts("slow", 62)
    cluster.ledger.wait_for_more("tick", 2)
    for task in (client.trigger("other"), client.enqueue("other")):
        assert client.wait(task, 60)["state"] == "succeeded"
    assert len(cluster.ledger.starts("slow")) == 62


def test_what_was_claimed_ahead_and_found_no_place_goes_back_without_a_trace(cluster, client):
    _, proxy = stuck_with_stock(cluster, client)
    assert running(cluster) > PLACES
    proxy.heal()
    wait_for(lambda: running(cluster) == PLACES)
    open_the_gate(cluster)
    assert [start.attempt for start in cluster.ledger.starts()] == [1] * (600 + PLACES)
    assert [run["state"] for run in cluster.runs()] == ["succeeded"] * (600 + PLACES)


def test_what_a_dead_node_had_claimed_ahead_runs_once_elsewhere(cluster, client):
    node, _ = stuck_with_stock(cluster, client)
    assert running(cluster) > PLACES
    node.kill()
    cluster.start("b")
    open_the_gate(cluster)
    behind = cluster.ledger.starts(payload="behind")
    assert len(behind) == 300
    assert len({start.pid for start in behind}) == 1, "they failed nowhere, and so need no new workers"
    assert cluster.db.tasks.distinct("outcome") == ["succeeded"]


@pytest.mark.parametrize("stop", ["cancel", "pause", "SIGTERM"])
def test_what_was_claimed_ahead_does_not_start_after_a_stop(cluster, client, stop):
    cluster.write({"work": obedient(cluster)}, max_running_per_node=PLACES)
    node = cluster.start("a")
    stock_up(cluster, client)
    if stop == "cancel":
        client.cancel("work", queued=True)
        wait_for(lambda: not unfinished(cluster))
    else:
        client.pause("work") if stop == "pause" else node.signal(signal.SIGTERM)
        wait_for(lambda: running(cluster) == PLACES)
        (cluster.folder / "gate").touch()
        wait_for(lambda: not running(cluster))
    assert cluster.ledger.starts(payload="behind") == []
    assert cluster.db.tasks.count_documents({"state": "ready"}) == (0 if stop == "cancel" else 300)


def test_queues_whose_messages_are_not_due_cost_no_request_each(cluster, client):
    others = [f"other-{number}" for number in range(50)]
    cluster.write(dict.fromkeys(["work", *others], obedient(cluster)))
    cluster.start("a")
    for name in others:
        client.enqueue(name, delay=3600)
    cluster.db.command("profile", 2, filter={"command.filter.job": {"$in": ["work", *others]}})
    client.wait(client.enqueue("work"), 60)
    cluster.db.command("profile", 0)
    assert cluster.db.system.profile.distinct("command.filter.job") == ["work"]


def test_a_long_line_of_followers_runs_one_at_a_time_and_on_all_nodes(cluster, client):
    follower = cluster.ledger.async_call(seconds=0.02) | {"after": "parent"}
    cluster.write({"parent": obedient(cluster), "follower": follower})
    cluster.start_all("a", "b")
    client.enqueue_many("parent", list(range(150)))
    cluster.ledger.wait_for_starts("follower", 150)
    wait_for(lambda: not unfinished(cluster))
    starts = cluster.ledger.starts("follower")
    assert sorted(start.parent["payload"] for start in starts) == list(range(150))
    assert [start.fence for start in starts] == sorted({start.fence for start in starts})
    assert cluster.ledger.overlaps("follower") == []
    assert {start.node for start in starts} == {"a", "b"}


def test_each_run_of_a_slot_that_is_backfilled_many_times_has_its_own_number(cluster, client):
    cluster.write({"daily": cluster.ledger.async_call() | {"schedule": "0 0 1 1 *"}})
    cluster.start("a")
    client.pause("daily")
    slot = datetime(2020, 1, 1, tzinfo=UTC)
    for _ in range(40):
        client.backfill("daily", slot, slot + timedelta(hours=1))
    client.resume("daily")
    wait_for(lambda: not unfinished(cluster), interval=0.1)
    assert [start.attempt for start in cluster.ledger.starts()] == list(range(1, 41))
    assert len({start.pid for start in cluster.ledger.starts()}) == 1, "none is a retry, so one worker serves"
