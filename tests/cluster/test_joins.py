"""Joins on real nodes: decided once, never early, and never left waiting."""

import json
from collections import Counter

import pytest

from cronce.store.doorbell import News
from tests.cluster.step_jobs import diamond, fates, settle, steer, step
from tests.support.points import Point
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def new_features(cluster):
    cluster.allow_new_features()


def succeeded(cluster, job):
    return cluster.runs(job, state="succeeded", is_item=False)


def test_parents_that_end_at_once_on_two_nodes_give_one_run_that_is_told_both(cluster, client):
    jobs = diamond(cluster)
    jobs["left"]["run_on"], jobs["right"]["run_on"] = "a", "b"
    cluster.write(jobs)
    proxies = {name: cluster.proxy() for name in "ab"}
    nodes = [cluster.start(name, "--tag", name, proxy=proxy, wait=False) for name, proxy in proxies.items()]
    for node in nodes:
        node.wait_until_ready()
    steer(cluster, "left.hold", "right.hold")
    client.trigger("root")
    wait_for(lambda: len(cluster.ledger.starts()) == 3)
    # Each has read the pipeline, and found the other parent running.
    notes = [proxy.delay_requests(Point.NOTE_STEP) for proxy in proxies.values()]
    steer(cluster)
    wait_for(lambda: all(note.hits for note in notes))
    for proxy in proxies.values():
        proxy.heal()
    settle(cluster)

    (join,), (left,), (right,) = (cluster.runs(job) for job in ("join", "left", "right"))
    told = {"left": json.loads(left["result"]), "right": json.loads(right["result"])}
    assert json.loads(join["result"])["told"] == told
    assert len(cluster.ledger.starts("join")) == 1
    assert told["left"]["told"]["root"]["by"] == left["parent_run_id"]


def test_a_node_that_cannot_run_the_join_that_it_decided_tells_the_others(cluster, client):
    jobs = diamond(cluster, run_on="b")
    jobs["left"]["run_on"] = jobs["right"]["run_on"] = "a"
    cluster.write(jobs)
    for name in "ab":
        cluster.start(name, "--tag", name)
    steer(cluster, "right.hold")
    client.trigger("root")
    wait_for(lambda: succeeded(cluster, "left") and cluster.runs("right"))
    cluster.db.doorbell.delete_many({})
    steer(cluster)
    settle(cluster)
    assert [run["node"] for run in succeeded(cluster, "join")] == ["b"]
    wait_for(lambda: cluster.db.doorbell.find_one({"_id": {"$bitsAllSet": int(News.PENDING)}}))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("write", "orders", "expected"),
    [
        (Point.OUTCOME, (), "right was lost"),
        (Point.NOTE_STEP, (), "succeeded"),
        (Point.ADD_FOLLOWER, (), "succeeded"),
        slow(Point.END_TASK, (), "succeeded"),
        slow(Point.LAST_RELEASE, (), "succeeded"),
        slow(Point.NOTE_STEP, ("right.fail",), "right failed"),
        (Point.RECORD_SKIPPED_JOIN, ("right.fail",), "right failed"),
        slow(Point.CLOSE_PIPELINE, ("right.fail",), "right failed"),
    ],
)
def test_one_decision_when_the_node_that_ends_the_last_parent_dies(cluster, client, write, orders, expected):
    jobs = diamond(cluster, run_on="b")
    cluster.write(jobs, lease="3s")
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    steer(cluster, "right.hold")
    client.trigger("root")
    wait_for(lambda: succeeded(cluster, "left") and cluster.lock("left")["status"] == "idle")
    wait_for(lambda: cluster.runs("right"))
    held = proxy.delay_requests(write)
    steer(cluster, *orders)
    wait_for(lambda: held.hits)
    doomed.lose_host()
    cluster.start("b", "--tag", "b")
    settle(cluster)
    assert fates(cluster, "join") == [expected]

    proxy.heal()
    wait_for(lambda: held.landed)
    settle(cluster)
    assert fates(cluster, "join") == [expected]
    assert len(cluster.ledger.starts("join")) == (expected == "succeeded")


def test_a_decision_whose_reply_is_lost_is_carried_out(cluster, client):
    cluster.write(diamond(cluster))
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    steer(cluster, "right.hold")
    client.trigger("root")
    wait_for(lambda: succeeded(cluster, "left") and cluster.lock("left")["status"] == "idle")
    lost = proxy.drop_replies(Point.NOTE_STEP, times=2, reset=True)  # The driver tries twice.
    steer(cluster)
    settle(cluster)
    assert (lost.hits, fates(cluster, "join")) == (2, ["succeeded"])


def test_a_join_that_does_not_run_says_why_and_a_retry_carries_on(cluster, client):
    jobs = diamond(cluster) | {"load": step(cluster, "join")}
    cluster.write(jobs | {"tidy": step(cluster, ["root", "left", "right", "load"], when="failure")})
    cluster.start_all("a", "b")

    def retry(job, *orders):
        steer(cluster, *orders)
        client.retry(cluster.runs(job, state="failed")[-1]["_id"])
        settle(cluster)

    steer(cluster, "root.fail")
    client.trigger("root")
    settle(cluster)
    retry("root", "right.fail")
    retry("right")
    assert fates(cluster, "join") == [
        "left did not run, since root failed; right did not run, since root failed",
        "right failed",
        "succeeded",
    ]
    assert fates(cluster, "tidy") == [
        *["succeeded"] * 2,
        "no parent failed: root, left, right, load succeeded",
    ]
    assert (fates(cluster, "left"), fates(cluster, "load")) == (["succeeded"], ["succeeded"])

    steer(cluster, "left.skip")
    client.trigger("root")
    settle(cluster)
    assert (fates(cluster, "left")[-1], fates(cluster, "join")[-1]) == ("nothing new", "left was skipped")


def test_a_parent_that_is_cancelled_or_disabled_while_it_waits_is_not_waited_for(cluster, client):
    cluster.write(jobs := diamond(cluster))
    cluster.start("a")
    client.pause("right")
    for runs in (1, 2):
        client.trigger("root")
        wait_for(lambda runs=runs: len(succeeded(cluster, "left")) == runs)
        if runs == 1:
            client.cancel("right", queued=True)
        else:
            cluster.write(jobs | {"right": jobs["right"] | {"enabled": False}})
        wait_for(lambda runs=runs: len(cluster.runs("join")) == runs)
    assert fates(cluster, "join") == ["right was cancelled", "right did not run"]


def test_scheduled_parents_join_by_slot_and_slots_that_are_passed_over_hold_nothing_up(cluster, client):
    jobs = {name: step(cluster, every="1s", catchup="all") for name in ("orders", "rates")}
    cluster.write(jobs | {"join": step(cluster, list(jobs))})
    cluster.start_all("a", "b")
    for paused, fate in (
        (None, "succeeded"),
        ("rates", "rates was skipped"),
        ("orders", "orders was skipped; rates was skipped"),
    ):
        if paused:
            client.pause(paused)
        wait_for(lambda fate=fate: fates(cluster, "join").count(fate) >= 2)

    def has_every_slot():
        slots = sorted(run["slot"] for run in cluster.runs("join"))
        return len(slots) == (slots[-1] - slots[0]).total_seconds() + 1

    wait_for(has_every_slot)
    assert set(Counter(run["slot"] for run in cluster.runs("join")).values()) == {1}
    for join in succeeded(cluster, "join"):
        stamp = f"{join['slot']:%Y%m%dT%H%M%SZ}"
        assert {job: told["by"] for job, told in json.loads(join["result"])["told"].items()} == {
            job: f"{job}@{stamp}.1" for job in jobs
        }


def test_each_message_has_a_pipeline_of_its_own(cluster, client):
    cluster.write(diamond(cluster))
    cluster.start_all("a", "b")
    ids = client.enqueue_many("root", range(25))
    settle(cluster)
    told = [json.loads(run["result"])["told"] for run in cluster.runs("join")]
    roots = [{branch["told"]["root"]["by"] for branch in each.values()} for each in told]
    assert sorted(map(sorted, roots)) == [[f"{task}.1"] for task in ids]


def test_a_join_that_is_added_while_its_parents_run_finds_those_that_have_ended(cluster, client):
    jobs = diamond(cluster)
    cluster.write({name: job for name, job in jobs.items() if name != "join"})
    cluster.start("a")
    steer(cluster, "right.hold")
    client.trigger("root")
    wait_for(lambda: succeeded(cluster, "left"))
    cluster.write(jobs)
    wait_for(lambda: cluster.lock("join"))
    steer(cluster)
    settle(cluster)
    assert [fates(cluster, job) for job in jobs] == [["succeeded"]] * 4


def test_a_fan_outs_results_are_in_order_and_whole_after_a_retry(cluster, client):
    listed = '[ $CRONCE_ITEM = 2 -a -e wide.fail ] || echo "{\\"\\$n\\": $CRONCE_ITEM}" > $CRONCE_RESULT'
    command = f'[ $CRONCE_ITEM != 4 ] || exit 7; {listed}; [ -s "$CRONCE_RESULT" ]'
    wide = {"for_each": [1, 2, 3, 4], "command": command, "exit_codes": {7: "skip"}}
    cluster.write({"wide": wide, "sum": step(cluster, "wide")})
    cluster.start_all("a", "b")
    steer(cluster, "wide.fail")
    failed = client.wait(client.trigger("wide"), 60)
    steer(cluster)
    client.retry(failed["run_id"])
    settle(cluster)
    (total,) = cluster.runs("sum")
    assert failed["reason"] == "1 of 4 items failed"
    assert json.loads(total["result"])["told"] == {"wide": [{"$n": 1}, {"$n": 2}, {"$n": 3}, None]}


def test_a_join_that_was_removed_binds_its_roots_no_longer(cluster, client):
    jobs = {name: step(cluster, schedule="0 0 1 1 *") for name in ("orders", "rates")}
    cluster.write(jobs | {"join": step(cluster, list(jobs))})
    node = cluster.start("a")
    cluster.write(jobs)
    wait_for(lambda: node.lease()["jobs"] == 2)
    cluster.cli("backfill", "orders", "--from", "2020-01-01", "--to", "2020-01-01", "--followers")
    assert ([run["job"] for run in cluster.runs()], list(cluster.db.pipelines.find())) == (["orders"], [])


def test_the_retry_of_a_step_that_was_superseded_is_judged_by_itself(cluster, client):
    cluster.write({"root": step(cluster), "load": step(cluster, "root")})
    cluster.start("a")
    steer(cluster, "load.fail")
    root, load = client.wait(client.trigger("root"), 60, followers=True)["steps"]
    steer(cluster)
    assert client.wait(client.retry(root["run_id"]), 60, followers=True)["state"] == "succeeded"
    steer(cluster, "load.fail")
    assert client.wait(client.retry(load["run_id"]), 60, followers=True)["state"] == "failed"


def test_steps_are_told_the_date_in_their_roots_zone_and_a_retried_item_its_key(cluster, client):
    say = {"command": 'echo "$CRONCE_LOCAL_DATE $CRONCE_KEY"; test ! -e say.fail'}
    cluster.write(
        {"say": say | {"schedule": "0 2 1 1 *", "timezone": "Asia/Tokyo"}, "load": say | {"after": "say"}}
    )
    cluster.start("a")
    dates = ("--from", "2020-01-01", "--to", "2020-01-02", "--timezone", "Asia/Tokyo")
    cluster.cli("backfill", "say", *dates, "--followers")
    assert client.logs("load") == "2020-01-01 \n"

    steer(cluster, "say.fail")
    failed = client.wait(client.enqueue_each("say", [1], key="batch-7"), 60)
    steer(cluster)
    client.wait(client.retry(failed["run_id"]), 60)
    (redone,) = cluster.runs("say", is_item=True, state="succeeded")
    assert client.logs(redone["_id"]).endswith(" batch-7\n")
