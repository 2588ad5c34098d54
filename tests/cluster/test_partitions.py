"""The network between a node and MongoDB: cut, slow, or losing replies."""

import time

import pytest

from tests.support.history import assert_promises_kept
from tests.support.points import Point
from tests.support.processes import is_alive
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for

LEASE = 5


def without_retries(cluster):
    """As on a standalone server, where the driver never repeats a write."""
    return f"{cluster.uri}&retryWrites=false"


@pytest.mark.slow
def test_a_node_whose_claims_come_2_seconds_late_does_not_start_a_short_job_again(cluster):
    cluster.write({"job": {"every": "1s", "drift_guard": 0, **cluster.ledger.call(seconds=0.01)}})
    proxy = cluster.proxy()
    cluster.start("prompt")
    late_claims = proxy.delay_requests(Point.CLAIM, 2)
    cluster.start("late", proxy=proxy)

    wait_for(lambda: late_claims.landed >= 2)
    cluster.ledger.wait_for_more("job")
    assert_promises_kept(cluster, "job")


def test_a_node_that_reads_the_lock_2_seconds_late_does_not_start_a_short_job_again(cluster):
    cluster.write({"job": {"every": "3s", "drift_guard": 0, **cluster.ledger.call(seconds=0.01)}})
    proxy = cluster.proxy()
    cluster.start("prompt")
    cluster.start("late", proxy=proxy)
    late_reads = proxy.delay_requests(Point.READ_LOCKS, 2)

    cluster.ledger.wait_for_more("job", 3)
    assert late_reads.landed >= 2
    assert_promises_kept(cluster, "job", every=3)


@pytest.mark.slow
def test_a_catch_up_whose_read_stalls_runs_the_slot_that_is_the_latest_by_then(cluster):
    cluster.write({"job": {"every": "1s", **cluster.ledger.async_call()}})
    first = cluster.start("first")
    cluster.ledger.wait_for_starts("job")
    first.stop()
    stopped_at, proxy = time.time(), cluster.proxy()
    wait_for(lambda: time.time() > stopped_at + 1)
    reads = proxy.delay_requests(Point.READ_LOCKS)
    cluster.start("second", proxy=proxy)
    wait_for(lambda: reads.hits)
    heal_at = time.time() + 3.5
    wait_for(lambda: time.time() > heal_at)
    proxy.heal()

    caught_up = wait_for(lambda: [start for start in cluster.ledger.starts("job") if start.node == "second"])
    assert caught_up[0].slot.timestamp() > heal_at - 3
    assert_promises_kept(cluster, "job")


@pytest.mark.parametrize("outage", [Proxy.black_hole, pytest.param(Proxy.cut, marks=pytest.mark.slow)])
def test_a_node_that_is_cut_off_stops_its_run_before_another_starts_unless_told_to_continue(cluster, outage):
    gate, proxy = cluster.folder / "gate", cluster.proxy()
    stubborn = f"trap '' TERM; {cluster.ledger.held()}"
    jobs = {
        "stops": {"every": "1s", "kill_grace": "1h", "command": stubborn},
        "continues": {"every": "1s", "on_disconnect": "continue", "command": cluster.ledger.held(gate)},
    }
    cluster.write(jobs, lease=LEASE)
    cut_off = cluster.start("cut-off", proxy=proxy)
    (stopped,), (continued,) = (cluster.ledger.wait_for_starts(job) for job in jobs)
    cluster.start("other")
    lease = cut_off.lease()
    outage(proxy)

    (successor,) = cluster.ledger.wait_for_starts("stops", node="other")
    assert not is_alive(stopped.pid)
    (rival,) = cluster.ledger.wait_for_starts("continues", node="other")
    assert is_alive(continued.pid)
    assert rival.fence > continued.fence

    proxy.heal()
    wait_for(lambda: cut_off.rejoined(lease) and "stops lost" in cut_off.log())
    assert is_alive(continued.pid)
    lock = cluster.lock("stops")
    assert (lock["status"], lock["owner"], lock["version"]) == ("running", "other", successor.fence)
    gate.touch()
    wait_for(lambda: cluster.runs(run_id=continued.run_id, state="lost", reported_state="succeeded"))
    cluster.ledger.wait_for_more("continues", node="cut-off")
    assert_promises_kept(cluster, "stops")
    assert_promises_kept(cluster, "continues", may_overlap=True)


def test_a_run_that_outlives_its_lease_does_not_make_its_node_skip_the_slots_of_the_outage(cluster):
    gate, proxy = cluster.folder / "gate", cluster.proxy()
    keys = {"every": "1s", "on_disconnect": "continue", "catchup": "all"}
    cluster.write({"job": {**keys, "command": cluster.ledger.held(gate)}}, lease=LEASE)
    node = cluster.start("alone", proxy=proxy)
    cluster.ledger.wait_for_starts("job")
    proxy.cut()
    wait_for(lambda: not cluster.db.nodes.find_one({"$expr": {"$gt": ["$expires_at", "$$NOW"]}}))
    owed = cluster.lock("job")["next_slot"]
    proxy.heal()

    _, second = cluster.ledger.wait_for_starts("job", 2)
    assert second.slot == owed
    gate.touch()
    assert node.stop() == 0


@pytest.mark.slow
def test_a_cut_shorter_than_the_lease_stops_no_run_and_loses_no_outcome(cluster):
    gate, proxy = cluster.folder / "gate", cluster.proxy()
    commands = {"long": cluster.ledger.held(), "ends": cluster.ledger.held(gate)}
    cluster.write({name: {"every": "1s", "command": line} for name, line in commands.items()})
    node = cluster.start("a", proxy=proxy)
    (long,), (ends,) = (cluster.ledger.wait_for_starts(job) for job in commands)
    lease = node.lease()["_id"]
    proxy.cut()
    gate.touch()
    wait_for(lambda: cluster.ledger.ends("ends") and "trying again" in node.log())
    proxy.heal()

    cluster.ledger.wait_for_starts("ends", 2)
    assert [run["state"] for run in cluster.runs(run_id=ends.run_id)] == ["succeeded"]
    assert is_alive(long.pid)
    assert node.lease()["_id"] == lease
    assert_promises_kept(cluster, *commands)


@pytest.mark.parametrize(
    "loss", ["reset", "reset, and the driver tries again", pytest.param("silence", marks=pytest.mark.slow)]
)
def test_a_claim_whose_reply_is_lost_is_started_once(cluster, loss):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}})
    proxy = cluster.proxy()
    fault = proxy.drop_replies(Point.CLAIM, times=1, reset=loss != "silence")
    cluster.start("a", proxy=proxy, uri=without_retries(cluster) if loss == "reset" else None)

    starts = cluster.ledger.wait_for_starts("job", 2)
    assert fault.landed == 1
    assert [start.fence for start in starts] == [1, 2]
    assert cluster.runs(state="lost") == []
    assert_promises_kept(cluster, "job")


def test_a_batch_of_claims_whose_reply_is_lost_is_started_once(cluster):
    jobs = {f"job-{n}": {"every": "2s", **cluster.ledger.async_call()} for n in range(30)}
    cluster.write(jobs)
    proxy = cluster.proxy()
    # One is a reservation, which is given up, and one is made once the slot has come.
    fault = proxy.drop_replies((Point.RESERVE, Point.CLAIM_BATCH), times=2, reset=True)
    cluster.start("a", proxy=proxy)

    for job in jobs:
        first, second = cluster.ledger.wait_for_starts(job, 2)[:2]
        assert first.fence < second.fence
    wait_for(lambda: fault.landed == 2)
    assert cluster.runs(state="lost") == []
    assert_promises_kept(cluster, *jobs, every=2)


def test_a_claim_that_lands_after_its_node_gave_up_on_it_is_started_once(cluster):
    cluster.write({"job": {"every": "1s", "catchup": "all", "command": cluster.ledger.command()}})
    proxy = cluster.proxy()
    fault = proxy.delay_requests(Point.CLAIM)
    node = cluster.start("a", proxy=proxy)
    wait_for(lambda: "did not answer in time" in node.log() or "cannot reach" in node.log())
    wait_for(lambda: fault.hits > 1)  # The second is sent only once the first has timed out.
    proxy.heal()

    starts = cluster.ledger.wait_for_starts("job", 8)
    assert fault.landed > 1
    assert [start.fence for start in starts] == [*range(1, 9)]
    assert cluster.runs(state="lost") == []
    assert_promises_kept(cluster, "job")


def test_a_claim_that_lands_after_its_node_has_died_leaves_no_stuck_lock(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}})
    proxy = cluster.proxy()
    fault = proxy.delay_requests(Point.CLAIM)
    doomed = cluster.start("doomed", proxy=proxy)
    wait_for(lambda: fault.hits)
    doomed.kill()
    wait_for(lambda: not doomed.lease())
    # It has looked for something to recover and found nothing by the time the claim lands.
    cluster.write({"other": {"every": "1s", "command": cluster.ledger.command()}})
    cluster.start("bystander")
    cluster.ledger.wait_for_starts("other", 2)
    proxy.heal()

    (lost,) = wait_for(lambda: cluster.runs("job", state="lost"))
    wait_for(lambda: cluster.lock("job")["status"] == "idle")
    assert (lost["node"], cluster.ledger.starts("job")) == ("doomed", [])


def test_a_lock_that_a_live_node_holds_without_knowing_is_freed(cluster):
    cluster.write({"job": {"command": cluster.ledger.command()}}, lease=LEASE)
    lease = cluster.start("a").lease()
    held = {"status": "running", "owner": "a", "lease": lease["_id"], "token": "unheard of", "version": 1}
    held |= dict.fromkeys(("slot", "locked_at", "claimed_at"), lease["renewed_at"])
    cluster.db.job_locks.update_one({"_id": "job"}, {"$set": held | {"run": {"kind": "slot", "attempt": 1}}})

    wait_for(lambda: cluster.lock("job")["status"] == "idle")
    assert [(run["state"], run["reason"]) for run in cluster.runs()] == [
        ("lost", "its node lost track of it")
    ]


@pytest.mark.slow
def test_a_burst_of_claims_that_hang_does_not_hold_up_the_heartbeat(cluster):
    jobs = {f"job-{n}": {"every": "1s", **cluster.ledger.async_call()} for n in range(300)}
    long = {"long": {"every": "1s", "command": cluster.ledger.held()}}
    settings = {"lease": LEASE, "claim_batch": 1, "max_running_per_node": 1000}
    cluster.write(long, **settings)
    proxy = cluster.proxy()
    node = cluster.start("a", proxy=proxy)
    (start,) = cluster.ledger.wait_for_starts("long")
    hanging = proxy.delay_requests(Point.CLAIM)
    cluster.write(long | jobs, **settings)

    wait_for(lambda: hanging.hits)
    lease = node.lease()
    wait_for(lambda: node.lease()["renewed_at"] > lease["expires_at"])
    assert (node.lease()["_id"], is_alive(start.pid)) == (lease["_id"], True)


@pytest.mark.parametrize("write", [Point.OUTCOME, Point.RELEASE])
@pytest.mark.slow
def test_a_write_that_is_repeated_because_its_reply_was_lost_counts_once(cluster, write):
    keys = {"every": "1s", "retries": 2, "retry_delay": 0, "command": cluster.ledger.command("exit 1")}
    cluster.write({"job": keys})
    proxy = cluster.proxy()
    fault = proxy.drop_replies(write, times=3, reset=True)
    cluster.start("a", proxy=proxy, uri=without_retries(cluster))

    starts = cluster.ledger.wait_for_starts("job", 4)
    assert fault.landed == 3
    assert [start.attempt for start in starts] == [1, 2, 3, 1]
    assert [run["state"] for run in cluster.runs("job", slot=starts[0].slot)] == ["failed"] * 3
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_a_node_whose_renewals_land_but_are_never_acknowledged_stops_its_run_and_goes_on(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.held()}}, lease=LEASE)
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    (first,) = cluster.ledger.wait_for_starts("job")
    proxy.drop_replies(Point.RENEW_LEASE)

    (lost,) = wait_for(lambda: cluster.runs("job", state="lost"))
    assert (lost["run_id"], is_alive(first.pid)) == (first.run_id, False)
    proxy.heal()
    cluster.ledger.wait_for_starts("job", 2)
    assert_promises_kept(cluster, "job")
