import sys

import pytest

from tests.chaos import checker, faults, progress
from tests.chaos.storm import change_kinds, edit_jobs, storm_over
from tests.support import points, servers
from tests.support.cluster import Cluster
from tests.support.waiting import wait_for
from tests.upgrade.releases import RELEASES


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_short_storm_breaks_no_promise():
    kinds = (*faults.HOST_FAULTS, faults.step_down_primary, edit_jobs, change_kinds)
    with (
        servers.three_members() as server,
        Cluster(server, fork=False) as cluster,
        storm_over(cluster, seed=1, burst=100) as storm,
    ):
        storm.rage(240, kinds, gap=2, until=lambda: len(storm.struck) == len(kinds))
        evidence = storm.calm_down()
        assert {name: found for name, found in checker.violations(evidence).items() if found} == {}
        assert storm.tracebacks() == []
        assert len(storm.struck) == len(kinds)
        ran = {evidence.kind(span) for span in evidence.spans}
        assert ran == {"slot", "message", "item", "follower", "firing"}


@pytest.mark.parametrize(
    ("safeguard", "fault", "check"),
    [
        ("cursor", faults.delay_claims, checker.double_starts),
        # On a busy machine, the storm's long runs end before another node has taken them over.
        pytest.param("deadline", faults.freeze_node, checker.overlaps, marks=pytest.mark.slow),
    ],
)
def test_without_a_safeguard_the_checker_finds_violations(cluster, safeguard, fault, check):
    mutant = [sys.executable, "-m", "tests.chaos.mutant", safeguard]
    with storm_over(cluster, seed=1, nodes=3, burst=20, command=mutant) as storm:
        storm.rage(180, [fault], gap=1, until=lambda: any(check(storm.evidence())))
        assert any(check(storm.evidence()))


def test_without_the_deadline_the_checker_finds_that_a_frozen_nodes_run_overlaps(cluster):
    mutant = [sys.executable, "-m", "tests.chaos.mutant", "deadline"]
    with storm_over(cluster, seed=1, nodes=2, burst=0, command=mutant) as storm:
        storm.edit({"endless": {"every": 1, **cluster.ledger.async_call(seconds=600, beat=0.1)}})
        (start,) = cluster.ledger.wait_for_starts("endless")
        cluster.node(start.node).freeze()
        wait_for(
            lambda: any("endless" in each for each in checker.overlaps(storm.evidence())), 90, interval=1
        )


def with_a_hung_supervisor(cluster, command, **options):
    """The evidence of a hang during which a burst was owed progress. A slow host can excuse a whole one."""
    with storm_over(cluster, seed=1, nodes=3, burst=20, command=command, **options) as storm:
        for _ in range(8):
            storm.strike(faults.hang_supervisor)
            storm.wait_out()
            evidence = storm.evidence()
            # By then it must have given back what it held.
            since = evidence.conditions.ailments[-1].began + 2 * faults.LEASE
            if sum(slot.owed and slot.due > since for slot in progress.slots(evidence)) >= 20:
                return evidence
    pytest.fail("The host is too slow for any slot to be owed progress.")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_in_release_1_a_hung_supervisor_leaves_work_waiting(cluster):
    evidence = with_a_hung_supervisor(cluster, RELEASES[0].command(), new_features=False)
    assert any(checker.slots_left_waiting(evidence))
    assert any(checker.tasks_left_waiting(evidence))


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_hung_supervisor_leaves_no_work_waiting(cluster):
    evidence = with_a_hung_supervisor(cluster, points.COMMAND)
    assert [*checker.slots_left_waiting(evidence), *checker.tasks_left_waiting(evidence)] == []
    assert list(checker.overlaps(evidence)) == []
