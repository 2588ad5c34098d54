"""The schedules that an application owns, on real nodes."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from bson import DatetimeMS

from tests.cluster.task_jobs import most_at_once, obedient, unfinished
from tests.support.history import assert_unbroken
from tests.support.points import Point
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def new_features(cluster):
    cluster.allow_new_features()


def in_seconds(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def accounted_for(cluster, key):
    return sorted(
        run["slot"] + timedelta(seconds=n)
        for run in cluster.runs(key=key, attempt={"$lte": 1})
        for n in range(run["count"])
    )


def settle(cluster):
    wait_for(lambda: not cluster.db.schedules.count_documents({"state": "held"}) and not unfinished(cluster))


def backdate(cluster, seconds):
    """With no node running: as if the schedules had been set so much earlier."""
    earlier = {name: {"$subtract": [f"${name}", seconds * 1000]} for name in ("next_slot", "since")}
    cluster.db.schedules.update_many({}, [{"$set": earlier}])


def test_each_slot_of_each_key_starts_once_on_time_and_none_after_its_removal(cluster, client):
    cluster.write({"report": obedient(cluster)})
    cluster.start_all("a", "b")
    cluster.start("fast", clock=30)
    keys = ["$ne", "a.b", "with/slash", "Ünï", "plain"]
    entries = [{"key": key, "every": "1s", "payload": key} for key in keys[1:]]
    assert client.schedule_many("report", entries) == 4
    assert client.schedule("report", "$ne", cron="* * * * * ?", dialect="quartz", payload="$ne")
    cluster.ledger.wait_for_starts("report", 20)
    assert client.schedule_many("report", entries) == 0

    removed_at = {}
    for key in keys:
        assert client.unschedule("report", key)
        removed_at[key] = datetime.now(UTC)
    assert not client.unschedule("report", "plain")
    client.schedule("report", "last", at=in_seconds(1.5), payload="last")
    cluster.ledger.wait_for_starts("report", payload="last")
    settle(cluster)

    starts = cluster.ledger.starts()
    assert set(Counter((start.payload, start.slot) for start in starts).values()) == {1}
    assert min(start.lateness for start in starts) >= 0
    assert {start.node for start in starts} == {"a", "b", "fast"}
    for key in keys:
        assert_unbroken(slots := accounted_for(cluster, key))
        assert slots[-1] <= removed_at[key]
        assert {row["key"] for row in client.history("report", key=key)} == {key}
    assert client.schedules("report") == []


def test_a_single_slot_moves_runs_once_and_runs_now_if_it_has_passed(cluster, client):
    line = 'echo "$CRONCE_KEY $CRONCE_LOCAL_DATE $CRONCE_PAYLOAD"'
    cluster.write({"remind": {"command": line, "catchup": "none"}})
    cluster.start("a")
    client.schedule("remind", "order", at=in_seconds(1), payload="first")
    assert client.schedule("remind", "order", at=(moved := in_seconds(2)), payload="moved")
    past = {"at": "2020-03-01 00:30", "timezone": "Asia/Tokyo", "payload": "past"}
    client.schedule("remind", "old", **past)
    wait_for(lambda: client.history(key="order"))
    settle(cluster)

    assert not client.schedule("remind", "old", **past)
    assert not client.schedule("remind", "order", at=moved, payload="again")
    assert not client.unschedule("remind", "order")
    order, old = client.history("remind")
    assert order["started_at"] >= moved
    assert client.logs(order["run_id"]).endswith(' "moved"\n')
    assert client.logs(old["run_id"]) == 'old 2020-03-01 "past"\n'


@pytest.mark.parametrize("overlap", ["skip", "allow"])
def test_a_slot_is_skipped_while_its_own_keys_last_run_is_open(cluster, client, overlap):
    cluster.write({"poll": obedient(cluster, overlap=overlap)})
    cluster.start("a")
    held = {"until": str(gate := cluster.folder / "gate")}
    client.schedule("poll", "slow", every=1, payload=held)
    cluster.ledger.wait_for_starts("poll", payload=held)
    client.unschedule("poll", "slow")
    client.schedule("poll", "slow", every=1, payload=held)
    client.schedule("poll", "quick", every=1)
    cluster.ledger.wait_for_starts("poll", 3, payload=None)
    slow = cluster.ledger.starts(payload=held)
    if overlap == "allow":
        assert len(slow) > 1
    else:
        assert len(slow) == 1
        assert cluster.runs(key="slow", reason="the previous run had not ended", count={"$gt": 1})
    gate.touch()
    cluster.ledger.wait_for_more("poll", payload=held)


def test_a_pause_skips_slots_and_the_jobs_retries_and_max_parallel_hold(cluster, client):
    cluster.write({"job": obedient(cluster, retries=1, retry_delay=0, max_parallel=2)})
    cluster.start_all("a", "b")
    client.pause("job")
    client.schedule("job", "key", every="1s")
    wait_for(lambda: cluster.runs(key="key", reason="the job was paused", count=2))
    assert cluster.ledger.starts() == []
    client.resume("job")
    once = {"at": in_seconds(0), "payload": {"fail": 1, "seconds": 0.1}}
    client.schedule_many("job", [once | {"key": f"once-{n}"} for n in range(6)])
    wait_for(
        lambda: len(cluster.runs(state="succeeded", attempt=2)) == 6 and cluster.ledger.starts(payload=None)
    )
    client.unschedule("job", "key")
    settle(cluster)
    assert most_at_once(cluster.ledger.spans()) == 2
    assert_unbroken(accounted_for(cluster, "key"))


def test_an_outage_is_caught_up_as_the_job_says(cluster, client):
    cluster.write({mode: obedient(cluster, catchup=mode) for mode in ("latest", "all", "none")})
    cluster.start("a").stop()
    for job in ("latest", "all", "none"):
        minute = datetime.now(UTC).minute
        client.schedule(job, job, cron=f"{(minute + 30) % 60} * * * *", payload={"seconds": 0.1})
    for job, window in (("latest", "1h"), ("all", "3h"), ("none", "1h")):
        cluster.write_config(
            {"jobs": {job: obedient(cluster, catchup=job, catchup_window=window)}}, f"jobs/{job}.yaml"
        )
    backdate(cluster, 5 * 3600)
    cluster.start("a", config="jobs")
    wait_for(lambda: all(row["next_slot"] > datetime.now(UTC) for row in client.schedules()))
    settle(cluster)

    def fates(job):
        return [(run["state"], run["count"]) for run in cluster.runs(job)]

    assert fates("latest") == [("missed", 4), ("succeeded", 1)]
    assert fates("all") == [("missed", 2), *[("succeeded", 1)] * 3]
    assert fates("none") == [("missed", 5)]
    assert cluster.ledger.overlaps("all") == []
    assert cluster.lock("none")["failing_since"]


def test_slots_that_are_due_when_a_schedule_moves_or_goes_are_in_history_and_do_not_run(cluster, client):
    cluster.write({"job": obedient(cluster)})
    cluster.start("a").stop()
    client.schedule_many("job", [{"key": key, "every": "1h"} for key in ("moved", "removed", "edited")])
    backdate(cluster, 2 * 3600)
    client.schedule("job", "moved", at=in_seconds(3600))
    client.unschedule("job", "removed")
    client.schedule("job", "edited", every="1h", payload="new")
    cluster.start("a")
    cluster.ledger.wait_for_starts("job")
    settle(cluster)
    assert [start.payload for start in cluster.ledger.starts()] == ["new"]
    for key, word in (("moved", "changed"), ("removed", "removed")):
        (record,) = client.history(key=key)
        assert (record["state"], record["count"], word in record["reason"]) == ("skipped", 2, True)


@pytest.mark.parametrize(
    "write",
    [
        Point.DECIDE_SCHEDULES,
        Point.ADD_FIRING,
        pytest.param(Point.SETTLE_SCHEDULES, marks=pytest.mark.slow),
    ],
)
def test_a_slot_starts_once_when_its_node_dies_on_the_way_and_its_write_lands_late(cluster, client, write):
    cluster.write({"poll": obedient(cluster)}, lease="3s")
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    client.schedule("poll", "key", every=1, payload="old")
    cluster.ledger.wait_for_starts("poll")
    held = proxy.delay_requests(write)
    wait_for(lambda: held.hits)
    doomed.lose_host()
    client.schedule("poll", "key", every=1, payload="new")
    cluster.start("b")
    cluster.ledger.wait_for_starts("poll", 2, node="b", payload="new")
    proxy.heal()
    wait_for(lambda: held.landed)
    cluster.ledger.wait_for_more("poll")
    client.unschedule("poll", "key")
    settle(cluster)
    assert_unbroken(accounted_for(cluster, "key"))
    assert cluster.ledger.doubles("poll") == []
    assert bool(cluster.ledger.starts(node="b", payload="old")) == (write is Point.ADD_FIRING)


def test_a_decision_that_lands_after_the_removal_starts_nothing(cluster, client):
    cluster.write({"remind": obedient(cluster)})
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    held = proxy.delay_requests(Point.DECIDE_SCHEDULES)
    client.schedule("remind", "order", at=in_seconds(0))
    wait_for(lambda: held.hits)
    assert client.unschedule("remind", "order")
    client.schedule("remind", "order", at=in_seconds(3600))
    proxy.heal()
    client.schedule("remind", "other", at=in_seconds(0), payload="other")
    wait_for(lambda: held.landed and cluster.ledger.starts())
    settle(cluster)
    assert [start.payload for start in cluster.ledger.starts()] == ["other"]
    assert [row["key"] for row in client.schedules()] == ["order"]


@pytest.mark.parametrize("on_lost", [None, pytest.param("rerun", marks=pytest.mark.slow)])
def test_a_run_that_is_lost_starts_again_only_if_the_job_asks(cluster, client, on_lost):
    cluster.write({"bill": obedient(cluster, **({"on_lost": on_lost} if on_lost else {}))}, lease="3s")
    doomed = cluster.start("a")
    (cluster.folder / "gate-2").touch()
    client.schedule("bill", "key", at=in_seconds(0), payload={"until": f"{cluster.folder}/gate-{{attempt}}"})
    cluster.ledger.wait_for_starts("bill")
    doomed.kill()
    cluster.start("b")
    settle(cluster)
    assert [run["state"] for run in cluster.runs(key="key")] == ["lost", *["succeeded"] * bool(on_lost)]


def test_firings_are_never_claimed_ahead_of_a_place(cluster, client):
    """They would be lost with their node, without having started."""
    cluster.write({"job": obedient(cluster)}, max_running_per_node=4)
    cluster.start("a")
    slot = in_seconds(0)
    client.schedule_many("job", [{"key": f"brief-{n}", "at": slot} for n in range(300)])
    cluster.ledger.wait_for_starts("job", 250)
    held = {"until": str(cluster.folder / "gate")}
    client.schedule_many("job", [{"key": f"held-{n}", "at": slot, "payload": held} for n in range(100)])
    cluster.ledger.wait_for_starts("job", 4, payload=held)
    assert cluster.db.tasks.count_documents({"state": "running", "payload": {"$ne": None}}) == 4


def test_a_firing_that_is_cancelled_while_it_waits_is_in_history(cluster, client):
    cluster.write({"job": obedient(cluster, max_parallel=1)})
    cluster.start("a")
    once = {"at": in_seconds(0), "payload": {"until": str(cluster.folder / "gate")}}
    client.schedule_many("job", [once | {"key": key} for key in "abc"])
    cluster.ledger.wait_for_starts("job")
    assert sorted(task["key"] for task in client.tasks("job")) == ["a", "b", "c"]
    assert "cronce cancel job@" in cluster.cli("unschedule", "job", "c").stderr
    assert client.cancel("job", queued=True) == 3
    settle(cluster)
    assert sorted((run["key"], run["state"]) for run in client.history()) == [(k, "cancelled") for k in "abc"]


def test_a_job_with_a_lock_items_a_batch_or_a_follower_takes_schedules_too(cluster, client):
    line = 'echo "$CRONCE_KEY $CRONCE_PAYLOAD"'
    jobs = {"locked": {"lock": "db"}, "spread": {"for_each": [1]}, "batched": {"batch": 5}}
    cluster.write(
        {name: keys | {"command": line} for name, keys in jobs.items()}
        | {"then": obedient(cluster, after="locked")}
    )
    cluster.start("a")
    for job in jobs:
        client.schedule_many(job, [{"key": key, "at": "2020-01-01T00:00Z", "payload": 7} for key in "ab"])
    cluster.ledger.wait_for_starts("then", 2)
    wait_for(lambda: len(cluster.runs(state="succeeded")) == 10)
    outputs = {job: client.logs(cluster.runs(job, key="a", output={"$ne": None})[0]["_id"]) for job in jobs}
    assert outputs == {"locked": "a 7\n", "spread": "a 7\n", "batched": "a [7]\n"}


def test_the_steps_of_a_firings_pipeline_have_its_key_and_its_date(cluster, client):
    echo = {"command": 'echo "$CRONCE_KEY $CRONCE_LOCAL_DATE"'}
    steps = {
        "left": {"after": "root"},
        "right": {"after": "root", "timezone": "UTC", "for_each": [1]},
        "join": {"after": ["left", "right"]},
    }
    cluster.write({job: echo | keys for job, keys in ({"root": {}} | steps).items()})
    cluster.start("a")
    client.schedule("root", "key", at="2020-03-02 00:30", timezone="Asia/Tokyo")
    wait_for(lambda: [run for run in client.history("join", key="key") if run["state"] == "succeeded"])
    ran = [cluster.runs(job, output={"$ne": None})[0] for job in steps]
    assert [client.logs(run["_id"]) for run in ran] == [
        "key 2020-03-02\n",
        "key 2020-03-01\n",
        "key 2020-03-02\n",
    ]

    client.schedule("right", "own", at="2020-03-02 00:30", timezone="Asia/Tokyo")
    (item,) = wait_for(lambda: cluster.runs("right", output={"$ne": None}, key="own"))
    assert client.logs(item["_id"]) == "own 2020-03-02\n"


def test_damaged_schedules_hold_up_no_other_and_are_mended_by_scheduling_them_again(cluster, client):
    cluster.write({"job": obedient(cluster)})
    cluster.start("a").stop()
    damage = {
        "cron": "nonsense",
        "timezone": "Mars/Olympus",
        "payload": "{oops",
        "next_slot": "soon",
        "revision": None,
        "since": 7,
        "fired": DatetimeMS(10**16),
        "turn": "mine",
        "key": ["x"],
        "passed": {"count": "many"},
    }
    entries = [{"key": key, "cron": "* * * * * *", "payload": key} for key in (*damage, "sound")]
    client.schedule_many("job", entries)
    for name, value in damage.items():
        cluster.db.schedules.update_one({"_id": f"job/{name}"}, {"$set": {name: value}})
    node = cluster.start("a")
    cluster.ledger.wait_for_starts("job", 2, payload="sound")
    assert {start.payload for start in cluster.ledger.starts()} == {"sound"}
    assert {row["key"] for row in client.schedules() if row["problem"]} == set(damage)
    assert "9 damaged schedules" in client.why("job")
    assert "the schedule 'timezone' is damaged" in node.log()
    assert "no such time zone" in cluster.cli("schedules").stdout

    assert client.schedule_many("job", entries) == len(damage)
    wait_for(lambda: {start.payload for start in cluster.ledger.starts()} == {*damage, "sound"})


def test_a_slot_beyond_all_dates_holds_up_no_other_job(cluster, client):
    cluster.write({"broken": obedient(cluster), "job": obedient(cluster)})
    cluster.start("a")
    client.schedule("broken", "key", every="1000d")
    cluster.db.schedules.update_one({}, {"$set": {"next_slot": DatetimeMS(10**16)}})
    client.schedule("job", "key", at=in_seconds(0))
    cluster.ledger.wait_for_starts("job")
    assert "`next_slot`" in client.schedules("broken")[0]["problem"]
    assert client.unschedule("broken", "key")


def test_a_cancel_reaches_the_firings_that_wait_for_a_place_on_their_node(cluster, client):
    cluster.write({"job": obedient(cluster)}, max_running_per_node=2)
    cluster.start("a")
    once = {"at": in_seconds(0), "payload": {"seconds": 0.05}}
    client.schedule_many("job", [once | {"key": f"{n}"} for n in range(400)])
    cluster.ledger.wait_for_starts("job")
    client.cancel("job", queued=True)
    settle(cluster)
    assert len(cluster.ledger.starts()) < 200
    assert len({run["key"] for run in cluster.runs()}) == len(cluster.runs()) == 400


@pytest.mark.slow
def test_a_dead_nodes_share_is_taken_over_amid_a_stream_of_slots(cluster, client):
    cluster.write({"job": obedient(cluster)}, lease="10m")
    _, doomed = cluster.start_all("a", "b")
    doomed.lose_host()
    client.schedule_many("job", [{"key": f"{n}", "at": in_seconds(n / 50)} for n in range(3000)])
    first = {f"{n}" for n in range(20)}
    wait_for(lambda: first <= set(cluster.db.runs.distinct("key")), 30)


@pytest.mark.slow
def test_large_payloads_that_are_due_together_all_run(cluster, client):
    cluster.write({"job": {"command": "wc -c"}})
    cluster.start_all("a", "b")
    slot = in_seconds(0)
    client.schedule_many("job", [{"key": f"{n}", "at": slot, "payload": "x" * 250_000} for n in range(200)])
    wait_for(lambda: len(cluster.runs(state="succeeded")) == 200, 120)
    assert client.logs("job") == "250002\n"
