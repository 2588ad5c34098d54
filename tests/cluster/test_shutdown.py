"""Stopping a node: the first signal waits for its runs, the second stops them, the third kills them."""

import signal

import pytest

from tests.support.history import assert_promises_kept
from tests.support.processes import is_alive
from tests.support.waiting import wait_for

LEASE = 5


def ask_to_stop(node, number=signal.SIGTERM):
    node.signal(number)
    wait_for(lambda: node.lease()["stopping"])


def notes_sigterm_and_goes_on(cluster):
    """A job's keys, and the file that shows it was asked to stop."""
    asked = cluster.folder / "asked"
    line = f"trap 'touch {asked}' TERM; {cluster.ledger.shell('start')}; while :; do sleep 0.2; done"
    return {"every": "1s", "kill_grace": "1h", "command": line}, asked


def test_at_sigterm_a_run_longer_than_the_lease_finishes_alone_and_a_pending_retry_survives(cluster):
    gate = cluster.folder / "gate"
    second_attempt_succeeds = cluster.ledger.command('[ "$CRONCE_ATTEMPT" = 2 ]')
    jobs = {
        "long": {"every": "1s", "command": cluster.ledger.held(gate)},
        "retried": {"every": "1s", "retries": 1, "retry_delay": "5s", "command": second_attempt_succeeds},
    }
    cluster.write(jobs, lease=LEASE)
    leaving = cluster.start("leaving")
    (long,) = cluster.ledger.wait_for_starts("long")
    wait_for(lambda: cluster.lock("retried")["status"] == "waiting")
    ask_to_stop(leaving)
    would_expire_at = leaving.lease()["expires_at"]
    cluster.start("staying")
    wait_for(lambda: leaving.lease()["renewed_at"] > would_expire_at)
    assert (cluster.ledger.starts("long"), is_alive(long.pid)) == ([long], True)
    gate.touch()

    assert leaving.wait() == 0
    assert leaving.lease() is None
    assert [run["state"] for run in cluster.runs(run_id=long.run_id)] == ["succeeded"]
    failed, retry = cluster.ledger.wait_for_starts("retried", 2)
    assert (retry.slot, retry.attempt, retry.node) == (failed.slot, 2, "staying")
    cluster.ledger.wait_for_starts("long", node="staying")
    assert_promises_kept(cluster, *jobs)


def test_a_pending_retry_does_not_hold_up_the_last_node_and_runs_when_one_returns(cluster):
    cluster.write(
        {"job": {"every": "1s", "retries": 1, "retry_delay": "4s", **cluster.ledger.call(fail=True)}}
    )
    node = cluster.start("before")
    wait_for(lambda: cluster.lock("job")["status"] == "waiting")
    assert node.stop() == 0
    cluster.start("after")

    failed, retry = cluster.ledger.wait_for_starts("job", 2)
    assert (retry.slot, retry.attempt, retry.node) == (failed.slot, 2, "after")


def test_a_second_signal_stops_the_runs_and_on_lost_applies(cluster):
    keys = {"every": "1s", "command": cluster.ledger.held()}
    cluster.write({"recorded": keys, "repeated": keys | {"on_lost": "rerun"}})
    leaving = cluster.start("leaving")
    (recorded,), (repeated,) = (cluster.ledger.wait_for_starts(job) for job in ("recorded", "repeated"))
    cluster.start("staying")
    ask_to_stop(leaving, signal.SIGINT)

    assert leaving.stop() == 0
    assert {(run["run_id"], run["reason"]) for run in cluster.runs(state="lost")} == {
        (start.run_id, "its node was shut down") for start in (recorded, repeated)
    }
    (again,) = cluster.ledger.wait_for_starts("repeated", node="staying")
    assert (again.slot, again.attempt) == (repeated.slot, 2)
    (following,) = cluster.ledger.wait_for_starts("recorded", node="staying")
    assert (following.slot > recorded.slot, following.attempt) == (True, 1)
    assert_promises_kept(cluster, "recorded", "repeated")


def test_a_third_signal_kills_a_run_that_ignores_the_second(cluster):
    keys, asked = notes_sigterm_and_goes_on(cluster)
    cluster.write({"job": keys})
    node = cluster.start("a")
    (start,) = cluster.ledger.wait_for_starts("job")
    ask_to_stop(node)
    assert not asked.exists()
    node.signal(signal.SIGTERM)
    wait_for(asked.exists)
    assert is_alive(start.pid)

    assert node.stop() == 0
    assert not is_alive(start.pid)
    assert (cluster.lock("job")["status"], cluster.runs("job")[0]["state"]) == ("idle", "lost")


def test_the_shutdown_timeout_stands_in_for_the_second_signal(cluster):
    keys, asked = notes_sigterm_and_goes_on(cluster)
    cluster.write({"job": keys})
    node = cluster.start("a", "--shutdown-timeout", "1s")
    (start,) = cluster.ledger.wait_for_starts("job")
    node.signal(signal.SIGTERM)
    wait_for(asked.exists)
    assert is_alive(start.pid)

    assert node.stop(20) == 0
    assert not is_alive(start.pid)
    assert cluster.runs("job")[0]["reason"] == "its node was shut down"


@pytest.mark.slow
def test_a_node_that_is_cut_off_still_exits_and_its_run_is_recovered(cluster):
    gate, proxy = cluster.folder / "gate", cluster.proxy()
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.held(gate)}}, lease=LEASE)
    leaving = cluster.start("leaving", proxy=proxy)
    (start,) = cluster.ledger.wait_for_starts("job")
    ask_to_stop(leaving)
    proxy.black_hole()
    gate.touch()
    cluster.start("staying")

    assert leaving.wait() == 0
    cluster.ledger.wait_for_starts("job", node="staying")
    assert [run["state"] for run in cluster.runs(run_id=start.run_id)] == ["lost"]
    assert_promises_kept(cluster, "job")
