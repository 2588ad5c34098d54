"""Nodes that are killed, lost with their host, or frozen."""

import time

import psutil
import pytest

from tests.support.history import assert_promises_kept
from tests.support.points import Point
from tests.support.processes import is_alive
from tests.support.waiting import wait_for

LEASE = 5


def two_nodes_and_a_long_run(cluster, lease, **keys):
    """The run's start, its node, and the other node."""
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.held()} | keys}, lease=lease)
    nodes = cluster.start_all("a", "b")
    (start,) = cluster.ledger.wait_for_starts("job")
    owner = cluster.node(start.node)
    return start, owner, next(node for node in nodes if node is not owner)


def test_after_kill_9_the_jobs_processes_die_and_another_node_has_the_job_within_3_seconds(cluster):
    body = cluster.ledger.command("sleep 600 | sleep 600")
    first, owner, other = two_nodes_and_a_long_run(cluster, 45, command=body)
    wait_for(lambda: [each.name() for each in psutil.Process(first.pid).children(True)].count("sleep") == 2)
    processes = [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
    killed_at = time.time()
    owner.kill()

    (second,) = cluster.ledger.wait_for_starts("job", node=other.name)
    assert not any(map(is_alive, processes))
    assert second.time - killed_at < 3
    (lost,) = cluster.runs("job", state="lost")
    assert (lost["run_id"], lost["node"]) == (first.run_id, owner.name)
    assert second.slot > first.slot
    assert_promises_kept(cluster, "job")


def test_after_a_host_is_lost_another_node_has_the_job_within_the_lease_and_2_seconds(cluster):
    first, owner, other = two_nodes_and_a_long_run(cluster, LEASE)
    owner.lose_host()
    lost_at, expires_at = time.time(), owner.lease()["expires_at"].timestamp()

    (second,) = cluster.ledger.wait_for_starts("job", node=other.name)
    assert expires_at <= second.time < lost_at + LEASE + 2
    assert [run["run_id"] for run in cluster.runs("job", state="lost")] == [first.run_id]
    assert [lease["name"] for lease in cluster.db.nodes.find()] == [other.name]
    assert_promises_kept(cluster, "job")


def test_a_frozen_nodes_job_is_dead_before_another_starts_and_on_waking_it_releases_nothing(cluster):
    stubborn = f"trap '' TERM; {cluster.ledger.held()}"
    first, owner, other = two_nodes_and_a_long_run(cluster, LEASE, command=stubborn, kill_grace="1h")
    lease = owner.lease()
    owner.freeze()
    (second,) = cluster.ledger.wait_for_starts("job", node=other.name)
    assert not is_alive(first.pid)

    owner.thaw()
    wait_for(lambda: owner.rejoined(lease) and "job lost" in owner.log())
    lock = cluster.lock("job")
    assert (lock["status"], lock["owner"], lock["version"]) == ("running", other.name, second.fence)
    assert is_alive(second.pid)
    other.kill()
    cluster.ledger.wait_for_starts("job", 2, node=owner.name)
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_a_run_that_ends_while_its_node_is_frozen_stays_lost_and_keeps_what_the_node_reports(cluster):
    gate = cluster.folder / "gate"
    first, owner, other = two_nodes_and_a_long_run(
        cluster, LEASE, command=cluster.ledger.held(gate, "echo done")
    )
    owner.freeze()
    gate.touch()
    cluster.ledger.wait_for_starts("job", node=other.name)
    owner.thaw()

    (run,) = wait_for(lambda: cluster.runs(run_id=first.run_id, reported_state="succeeded"))
    assert (run["state"], run["output"]["head"]) == ("lost", "done\n")
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_a_node_that_restarts_under_its_name_recovers_what_its_former_self_held(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.held()}}, lease=LEASE)
    former = cluster.start("a")
    (first,) = cluster.ledger.wait_for_starts("job")
    former.lose_host()
    expires_at = former.lease()["expires_at"].timestamp()
    cluster.start("a")

    assert cluster.ledger.wait_for_starts("job", 2)[1].time >= expires_at
    assert [run["run_id"] for run in cluster.runs("job", state="lost")] == [first.run_id]
    assert_promises_kept(cluster, "job")


def test_on_lost_rerun_repeats_the_slot_as_numbered_attempts_and_gives_up_after_three_losses(cluster):
    keys = {"every": "1s", "on_lost": "rerun", "command": cluster.ledger.held()}
    cluster.write({"job": keys})
    cluster.start_all("a", "b", "c", "d")
    for count in (1, 2, 3):
        cluster.node(cluster.ledger.wait_for_starts("job", count)[-1].node).kill()

    starts = cluster.ledger.wait_for_starts("job", 4)
    same_slot = [(start.slot == starts[0].slot, start.attempt) for start in starts]
    assert same_slot == [(True, 1), (True, 2), (True, 3), (False, 1)]
    assert [run["attempt"] for run in cluster.runs("job", state="lost")] == [1, 2, 3]
    assert_promises_kept(cluster, "job")


@pytest.mark.parametrize(
    ("write", "state"),
    [
        (Point.CLAIM, "lost"),
        (Point.ANNOUNCE, "lost"),
        (Point.OUTCOME, "succeeded"),
        (Point.RELEASE, "succeeded"),
        (Point.PASS_OVER, None),
        (Point.RECORD_PASSED, None),
        (Point.GROW_PASSED, None),
        (Point.CLEAR_OWED, None),
    ],
)
def test_a_crash_after_any_write_leaves_each_slot_in_history_once(cluster, write, state):
    gate, proxy = cluster.folder / "gate", cluster.proxy()
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.held(gate)}})
    fault = proxy.drop_replies(write)
    doomed = cluster.start("doomed", proxy=proxy)
    if state == "succeeded":
        wait_for(lambda: cluster.runs("job", state="running"))
        gate.touch()
    wait_for(lambda: fault.landed)
    doomed.kill()
    wait_for(lambda: not doomed.lease())
    gate.touch()
    heir = cluster.start("heir")
    cluster.ledger.wait_for_starts("job", node="heir")
    wait_for(lambda: not cluster.lock("job").get("owed"))
    assert heir.stop() == 0

    first = cluster.runs("job")[0]
    assert (first["node"], first["state"]) == ("doomed", state or "lost")
    assert state or cluster.runs("job", state="skipped")
    assert cluster.runs("job", state="running") == []
    assert cluster.lock("job")["status"] == "idle"
    assert_promises_kept(cluster, "job")


def test_a_crash_between_a_failure_and_its_release_does_not_lose_the_retry(cluster):
    keys = {"every": "1s", "retries": 1, "retry_delay": 0, **cluster.ledger.call(fail_attempts=1)}
    cluster.write({"job": keys})
    proxy = cluster.proxy()
    release = proxy.delay_requests(Point.RELEASE)
    doomed = cluster.start("doomed", proxy=proxy)
    wait_for(lambda: release.hits)
    doomed.kill()
    cluster.start("heir")

    wait_for(lambda: cluster.runs("job", state="succeeded"))
    proxy.heal()
    wait_for(lambda: release.landed)
    cluster.ledger.wait_for_more("job")
    attempts = cluster.runs("job", slot=cluster.ledger.starts()[0].slot)
    assert [(run["node"], run["state"]) for run in attempts] == [("doomed", "failed"), ("heir", "succeeded")]
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_a_crash_in_the_middle_of_a_recovery_is_recovered_too(cluster):
    cluster.write({"job": {"every": "1s", "on_lost": "rerun", "command": cluster.ledger.held()}})
    first = cluster.start("first")
    cluster.ledger.wait_for_starts("job")
    proxy = cluster.proxy()
    verdict = proxy.drop_replies(Point.WRITE_OFF)
    wait_for(lambda: cluster.runs("job", state="running"))
    second = cluster.start("second", proxy=proxy)
    first.kill()
    wait_for(lambda: verdict.landed)
    second.kill()
    cluster.start("third")

    starts = cluster.ledger.wait_for_starts("job", 2)
    assert [(start.node, start.attempt) for start in starts] == [("first", 1), ("third", 2)]
    assert len(cluster.runs("job", state="lost")) == 1
    assert_promises_kept(cluster, "job")


@pytest.mark.parametrize("victim", ["supervisor", "worker"])
def test_when_a_helper_process_is_killed_the_run_is_recorded_and_the_node_goes_on(cluster, victim):
    (cluster.folder / "parent.py").write_text(
        "import subprocess\n"
        "from tests.support.ledger import write\n"
        "def run(ctx, ledger):\n"
        "    child = subprocess.Popen(['sleep', '600'])\n"
        "    write(ledger, 'start', ctx)\n"
        "    child.wait()\n"
    )
    python = {"every": "1s", **cluster.ledger.call(), "call": "parent:run"}
    cluster.write({"python": python, "shell": {"every": "1s", "command": cluster.ledger.held()}})
    node = cluster.start("a")
    (call,), (shell,) = (cluster.ledger.wait_for_starts(job) for job in ("python", "shell"))
    worker, lease = psutil.Process(call.pid), node.lease()["_id"]
    doomed = [worker, *worker.children(), *([shell.pid] if victim == "supervisor" else [])]
    (worker if victim == "worker" else psutil.Process(shell.pid).parent()).kill()

    cluster.ledger.wait_for_starts("python", 2)
    assert not any(map(is_alive, doomed))
    (run,) = cluster.runs(run_id=call.run_id)
    if victim == "supervisor":
        assert (run["state"], run["reason"]) == ("lost", "its supervisor process died")
        cluster.ledger.wait_for_starts("shell", 2)
    else:
        assert (run["state"], "SIGKILL" in run["reason"]) == ("failed", True)
        assert is_alive(shell.pid)
    assert node.lease()["_id"] == lease
    assert_promises_kept(cluster, "python", "shell")
