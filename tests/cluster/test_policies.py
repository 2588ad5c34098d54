"""The keys that say what follows a failure, an overlap or a holiday."""

import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from cronce.schedule import turns
from tests.support.history import assert_promises_kept
from tests.support.processes import is_alive
from tests.support.waiting import wait_for


@pytest.mark.slow
def test_a_failing_run_is_retried_with_growing_delays_and_counts_as_running_meanwhile(cluster):
    keys = {"every": "1s", "retries": 2, "retry_delay": "1s", "retry_backoff": 3}
    cluster.write({"job": keys | {"command": cluster.ledger.command("exit 7")}})
    cluster.start_all("a", "b")
    wait_for(lambda: cluster.lock("job")["status"] == "waiting" and cluster.lock("job")["owner"] is None)
    cluster.ledger.wait_for_starts("job", 4)

    first, second, third, fourth, *_ = cluster.ledger.spans("job")
    assert [(span.slot, span.attempt) for span in (first, second, third)] == [
        (first.slot, n) for n in (1, 2, 3)
    ]
    assert second.time - first.ended >= 1
    assert third.time - second.ended >= 3
    assert (fourth.attempt, fourth.slot.timestamp() >= third.ended) == (1, True)
    assert [run["exit_code"] for run in cluster.runs("job", slot=first.slot)] == [7, 7, 7]
    assert cluster.runs("job", state="skipped", reason="the previous run had not ended")
    assert_promises_kept(cluster, "job")


def test_retries_end_with_the_first_success_and_also_follow_a_timeout(cluster):
    keys = {"every": "1s", "retries": 5, "retry_delay": 0}
    jobs = {
        "fails": keys | {"command": cluster.ledger.command('[ "$CRONCE_ATTEMPT" = 2 ]')},
        "hangs": keys
        | {"timeout": "2s", "command": cluster.ledger.command('[ "$CRONCE_ATTEMPT" = 2 ] || sleep 600')},
    }
    cluster.write(jobs)
    cluster.start("a")

    for job, state in (("fails", "failed"), ("hangs", "timed_out")):
        starts = cluster.ledger.wait_for_starts(job, 3)
        assert [start.attempt for start in starts] == [1, 2, 1]
        assert [run["state"] for run in cluster.runs(job, slot=starts[0].slot)] == [state, "succeeded"]
    assert_promises_kept(cluster, *jobs)


@pytest.mark.slow
def test_overlap_skip_drops_the_slots_that_come_during_a_run_and_wait_runs_the_newest_afterwards(cluster):
    gate = cluster.folder / "gate"
    jobs = {
        mode: {"every": "3s", "overlap": mode, "command": cluster.ledger.held(gate)}
        for mode in ("skip", "wait")
    }
    cluster.write(jobs)
    cluster.start_all("a", "b")
    wait_for(lambda: cluster.runs("wait", state="skipped") and cluster.runs("skip", count={"$gte": 2}))
    gate.touch()
    for job in jobs:
        cluster.ledger.wait_for_starts(job, 2)

    first, second, *_ = cluster.ledger.spans("skip")
    assert second.slot.timestamp() >= first.ended
    first, second, *_ = cluster.ledger.spans("wait")
    assert first.ended - 3 < second.slot.timestamp() < first.ended <= second.time
    for job in jobs:
        skipped = cluster.runs(job)[1]
        assert (skipped["state"], skipped["reason"]) == ("skipped", "the previous run had not ended")
    assert_promises_kept(cluster, *jobs, every=3)


def test_overlap_replace_stops_the_run_before_the_next_starts_and_does_not_retry_it(cluster):
    keys = {"every": "2s", "overlap": "replace", "retries": 3, "retry_delay": 0, "kill_grace": "500ms"}
    cluster.write({"job": keys | {"command": f"trap '' TERM; {cluster.ledger.held()}"}})
    cluster.start_all("a", "b")

    *replaced, _ = starts = cluster.ledger.wait_for_starts("job", 3)
    assert [start.attempt for start in starts] == [1, 1, 1]
    for start in replaced:
        (run,) = cluster.runs(run_id=start.run_id)
        assert (run["state"], run["reason"]) == ("cancelled", "replaced by the next slot")
        assert not is_alive(start.pid)
    assert_promises_kept(cluster, "job", every=2)


@pytest.mark.slow
def test_overlap_replace_also_replaces_a_run_that_waits_for_its_retry(cluster):
    keys = {"every": "2s", "overlap": "replace", "retries": 1, "retry_delay": "1h"}
    cluster.write({"job": keys | {"command": cluster.ledger.command("exit 1")}})
    cluster.start("a")

    first, second = cluster.ledger.wait_for_starts("job", 2)
    assert (second.attempt, second.slot > first.slot) == (1, True)
    assert [run["state"] for run in cluster.runs("job", slot=first.slot)] == ["failed", "cancelled"]
    assert_promises_kept(cluster, "job", every=2)


@pytest.mark.slow
def test_jitter_delays_a_job_by_the_same_time_on_every_node_even_past_its_next_slot(cluster):
    delays = {job: turns.jitter(job, 5) for job in ("backup", "report", "sync")}
    assert max(delays.values()) > 2
    cluster.write(
        {job: {"every": "2s", "jitter": "5s", "command": cluster.ledger.command()} for job in delays}
    )
    cluster.start_all("a", "b")

    for job, delay in delays.items():
        wait_for(lambda job=job: {start.node for start in cluster.ledger.starts(job)} == {"a", "b"})
        assert all(start.lateness >= delay for start in cluster.ledger.starts(job))
    assert_promises_kept(cluster, *delays, every=2)


@pytest.mark.slow
def test_a_day_in_skip_on_has_no_slots_and_no_history(cluster):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    days = [f"{today + timedelta(days=n):%F}" for n in range(-2, 2)]
    keys = {"every": "1s", "command": cluster.ledger.command()}
    cluster.write(
        {"resting": keys | {"skip_on": [f"{days[2]}..{days[3]}"]}, "working": keys | {"skip_on": days[:2]}}
    )
    cluster.start("a")

    cluster.ledger.wait_for_starts("working", 3)
    assert cluster.lock("resting")["next_slot"] == today + timedelta(days=2)
    assert (cluster.ledger.starts("resting"), cluster.runs("resting")) == ([], [])


@pytest.mark.slow
def test_the_drift_guard_outlives_the_node_that_set_it_and_the_automatic_one_costs_no_slot(cluster):
    keys = {"every": "1s", "command": cluster.ledger.command()}
    cluster.write({"guarded": keys | {"drift_guard": "1h"}, "auto": keys})
    node = cluster.start("a")
    wait_for(lambda: cluster.runs("guarded", state="skipped"))
    assert node.stop() == 0
    cluster.start("b")
    cluster.ledger.wait_for_starts("auto", 3, node="b")

    (only,) = cluster.ledger.spans("guarded")
    assert cluster.lock("guarded")["guard_until"].timestamp() >= only.ended + 3600
    assert cluster.runs("guarded", state="missed") == []
    assert cluster.runs("auto", reason="inside the drift guard") == []
    assert_promises_kept(cluster, "guarded", "auto")


@pytest.mark.slow
def test_run_on_needs_every_tag_and_slots_that_no_node_can_run_are_missed(cluster):
    cluster.write({"job": {"every": "1s", "run_on": ["gpu", "eu"], "command": cluster.ledger.command()}})
    cluster.start("half", "--tag", "gpu")
    wait_for(lambda: cluster.runs("job", state="missed"))
    cluster.start_all("one", "two", flags=("--tag", "gpu", "--tag", "eu"))

    wait_for(lambda: {"one", "two"} <= {start.node for start in cluster.ledger.starts()})
    assert cluster.ledger.starts(node="half") == []
    assert_promises_kept(cluster, "job")


def test_history_is_deleted_after_its_time_but_locks_and_running_runs_stay(cluster):
    jobs = {"short": cluster.ledger.command(), "long": cluster.ledger.held()}
    cluster.write({job: {"every": "1s", "command": line} for job, line in jobs.items()}, history="3s")
    cluster.start("a")
    oldest = wait_for(lambda: cluster.runs("short", state="succeeded"))[0]
    assert oldest["expires_at"].timestamp() < time.time() + 3

    with cluster.server.sweeping_every_second():
        wait_for(lambda: not cluster.runs(run_id=oldest["run_id"]), 90)
    assert len(cluster.runs("long", state="running")) == 1
    assert cluster.ledger.wait_for_more("short")[0].fence > oldest["fence"]
    assert all(earlier.slot < later.slot for earlier, later in pairwise(cluster.ledger.starts("short")))
