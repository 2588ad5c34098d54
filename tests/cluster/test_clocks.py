"""Nodes whose own clocks are wrong, or step. MongoDB's clock decides."""

from collections import Counter

import pytest

from tests.support.history import assert_promises_kept
from tests.support.processes import is_alive
from tests.support.waiting import wait_for

YEAR = 365 * 86400


def wait_until_offset_is_known(node, seconds):
    wait_for(lambda: abs(node.lease()["clock_offset"] - seconds) < 1)


def test_nodes_3_minutes_fast_and_slow_start_on_time_and_take_turns(cluster):
    cluster.write({"job": {"schedule": "*/2 * * * * *", **cluster.ledger.async_call()}})
    fast, slow = cluster.start("fast", clock=180), cluster.start("slow", clock=-180)
    wait_until_offset_is_known(fast, 180)
    wait_until_offset_is_known(slow, -180)
    for name in ("fast", "slow"):  # The first call on a node waits for a worker.
        cluster.ledger.wait_for_starts("job", node=name)

    starts = cluster.ledger.wait_for_more("job", 6)
    assert all(0 <= start.lateness < 1 for start in starts)
    turns = Counter(start.node for start in starts)
    assert min(turns["fast"], turns["slow"]) >= 2
    for start in starts[:-1]:
        (run,) = wait_for(lambda start=start: cluster.runs(run_id=start.run_id, state="succeeded"))
        assert abs(run["started_at"].timestamp() - start.time) < 1
    assert_promises_kept(cluster, "job", every=2)


@pytest.mark.slow
def test_clocks_that_step_during_a_run_neither_stop_it_nor_take_its_lock(cluster):
    jobs = {
        "long": {"every": "1s", "timeout": "2m", "command": cluster.ledger.held()},
        "short": {"every": "2s", **cluster.ledger.async_call()},
    }
    cluster.write(jobs, lease=8)
    nodes = cluster.start_all("a", "b", clock=0)
    (long,) = cluster.ledger.wait_for_starts("long")
    leases = [node.lease()["_id"] for node in nodes]
    for node in nodes:
        cluster.ledger.wait_for_starts("short", node=node.name)

    for offsets in ((180, -180), (-180, 180)):
        for node, offset in zip(nodes, offsets, strict=True):
            node.clock.set(offset)
        starts = cluster.ledger.wait_for_more("short", 3)
        assert all(0 <= start.lateness < 1 for start in starts)
        assert {start.node for start in starts} == {"a", "b"}
        for node, offset in zip(nodes, offsets, strict=True):
            wait_until_offset_is_known(node, offset)

    assert is_alive(long.pid)
    assert cluster.ledger.starts("long") == [long]
    assert [node.lease()["_id"] for node in nodes] == leases
    assert_promises_kept(cluster, "long")
    assert_promises_kept(cluster, "short", every=2)


@pytest.mark.slow
def test_a_clock_that_is_set_by_decades_does_not_stall_its_node(cluster):
    # With many timers, one of them is sure to ring before the node has noticed the step.
    jobs = {f"job-{n}": {"every": "1s", "jitter": "1s", **cluster.ledger.async_call()} for n in range(12)}
    cluster.write(jobs)
    node = cluster.start("a", clock=-30 * YEAR)
    for offset in (0, -30 * YEAR, 0):
        cluster.ledger.wait_for_more("job-0", 2, timeout=30)
        node.clock.set(offset)

    cluster.ledger.wait_for_more("job-0", 2, timeout=30)
    assert_promises_kept(cluster, *jobs)
