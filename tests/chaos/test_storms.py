import sys

import pytest

from tests.chaos import checker, faults
from tests.chaos.storm import edit_jobs, storm_over
from tests.support import servers
from tests.support.cluster import Cluster


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_short_storm_breaks_no_promise():
    kinds = (*faults.HOST_FAULTS, faults.step_down_primary, edit_jobs)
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
        assert {evidence.kind(span) for span in evidence.spans} == {"slot", "message", "item", "follower"}


@pytest.mark.parametrize(
    ("safeguard", "fault", "check"),
    [
        ("cursor", faults.delay_claims, checker.double_starts),
        ("deadline", faults.freeze_node, checker.overlaps),
    ],
)
def test_without_a_safeguard_the_checker_finds_violations(cluster, safeguard, fault, check):
    mutant = [sys.executable, "-m", "tests.chaos.mutant", safeguard]
    with storm_over(cluster, seed=1, nodes=3, burst=20, command=mutant) as storm:
        storm.rage(180, [fault], gap=1, until=lambda: any(check(storm.evidence())))
        assert any(check(storm.evidence()))
