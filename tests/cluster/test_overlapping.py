"""`overlap: allow`: runs side by side, up to `max_parallel` across the cluster."""

import time
from collections import Counter

import pytest

from tests.cluster.step_jobs import settle, steer, step
from tests.cluster.task_jobs import most_at_once
from tests.support.points import Point
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def new_features(cluster):
    cluster.allow_new_features()


def assert_every_slot_once(cluster, job):
    records = [run for run in cluster.runs(job, kind="slot") if run["attempt"] <= 1]
    span = (records[-1].get("last_slot") or records[-1]["slot"]) - records[0]["slot"]
    assert sum(run["count"] for run in records) == span.total_seconds() + 1
    assert cluster.ledger.doubles(job) == []


def test_slots_start_beside_each_other_up_to_the_limit_and_a_trigger_waits_for_a_seat(cluster, client):
    cluster.write(
        {"poll": step(cluster, every="1s", overlap="allow", max_parallel=3, retries=1, retry_delay=0)}
    )
    steer(cluster, "poll.hold")
    cluster.start_all("a", "b")
    wait_for(lambda: cluster.runs("poll", state="skipped"))
    triggered = client.trigger("poll")
    wait_for(lambda: len(cluster.runs("poll", state="skipped")) >= 2)
    assert len(cluster.ledger.starts()) == 3
    assert "max_parallel" in cluster.runs("poll", state="skipped")[0]["reason"]

    steer(cluster, "poll.fail")
    assert client.wait(triggered, 60)["attempt"] == 2
    steer(cluster)
    wait_for(lambda: cluster.runs("poll", state="succeeded"))
    client.pause("poll")
    wait_for(lambda: cluster.runs("poll", reason="the job was paused") and not cluster.runs(state="running"))

    spans = cluster.ledger.spans()
    assert most_at_once(spans) == 3
    assert {span.node for span in spans} == {"a", "b"}
    assert set(Counter(span.fence for span in spans).values()) == {1}
    assert cluster.ledger.doubles("poll") == []


@pytest.mark.parametrize("write", [Point.ADD_SLOT_TASK, pytest.param(Point.RELEASE, marks=pytest.mark.slow)])
def test_a_slot_starts_once_when_its_node_dies_on_the_way(cluster, client, write):
    cluster.write({"poll": step(cluster, every="1s", overlap="allow", catchup="all")}, lease="3s")
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    cluster.ledger.wait_for_starts("poll")
    held = proxy.delay_requests(write)
    wait_for(lambda: held.hits)
    doomed.lose_host()
    cluster.start("b")
    cluster.ledger.wait_for_starts("poll", 2, node="b")
    proxy.heal()
    wait_for(lambda: held.landed and cluster.ledger.starts()[-1].lateness < 1)
    wait_for(lambda: assert_every_slot_once(cluster, "poll") is None)
    assert {run["state"] for run in cluster.runs("poll")} <= {"succeeded", "running", "lost"}


def test_backfills_run_side_by_side_but_two_of_one_slot_are_numbered_in_turn(cluster, client):
    cluster.write({"daily": step(cluster, schedule="0 0 * * *", overlap="allow")})
    cluster.start("a")
    steer(cluster, "daily.hold")
    for last in ("2020-01-02", "2020-01-01"):
        cluster.cli("backfill", "daily", "--from", "2020-01-01", "--to", last)
    cluster.ledger.wait_for_starts("daily", 2)
    steer(cluster)
    settle(cluster)
    first, second, again = sorted(cluster.ledger.spans(), key=lambda span: (span.attempt, span.slot))
    assert [span.run_id for span in (first, second, again)] == [
        *("daily@20200101T000000Z.1", "daily@20200102T000000Z.1", "daily@20200101T000000Z.2")
    ]
    assert again.time > first.ended


def test_a_slot_that_is_cancelled_while_it_waits_for_a_place_is_in_history(cluster, client):
    cluster.write({"poll": step(cluster, every="1s", overlap="allow")}, max_running_per_node=2)
    steer(cluster, "poll.hold")
    cluster.start("a")
    waiting = wait_for(
        lambda: cluster.db.tasks.find_one(
            {"state": "ready", "_id": {"$gt": max(cluster.db.runs.distinct("task"), default="z")}}
        )
    )
    client.cancel("poll", queued=True)
    steer(cluster)
    assert (
        wait_for(lambda: cluster.runs(task=waiting["_id"], state="cancelled"))[0]["slot"] == waiting["slot"]
    )


def test_runs_that_wait_when_it_is_taken_off_take_the_lock_and_its_fences(cluster, client):
    cluster.write({"job": step(cluster, overlap="allow", max_parallel=1)})
    cluster.start("a")
    steer(cluster, "job.hold")
    for _ in range(4):
        client.trigger("job")
    wait_for(lambda: cluster.ledger.starts() and cluster.db.tasks.count_documents({"state": "ready"}) == 3)
    cluster.write({"job": step(cluster)})
    wait_for(lambda: cluster.lock("job")["status"] == "running")
    steer(cluster)
    settle(cluster)
    spans = cluster.ledger.spans()
    fences = [span.fence for span in spans]
    assert (len(spans), most_at_once(spans[1:]), fences) == (4, 1, sorted(set(fences)))


@pytest.mark.slow
def test_catchup_all_runs_every_overdue_slot_within_the_limit(cluster):
    job = {"every": "1s", "overlap": "allow", "max_parallel": 2, "catchup": "all"}
    cluster.write({"poll": job | cluster.ledger.async_call(seconds=0.3)})
    node = cluster.start("a")
    cluster.ledger.wait_for_starts("poll")
    node.stop()
    wait_for(lambda: time.time() > cluster.ledger.starts()[-1].time + 8)
    cluster.start("a")
    cluster.ledger.wait_for_more("poll", 10)
    assert (cluster.runs(state="skipped"), most_at_once(cluster.ledger.spans())) == ([], 2)
