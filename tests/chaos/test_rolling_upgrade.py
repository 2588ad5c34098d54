"""Nodes of an earlier release, installed from the git history, are replaced one by one under load."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import cronce
from tests.chaos import checker
from tests.chaos.evidence import Harm
from tests.chaos.storm import storm_over
from tests.support.cluster import CRONCE
from tests.support.waiting import wait_for
from tests.upgrade.releases import RELEASES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

_WHERE_IS_CRONCE = "import cronce; print(cronce.__file__)"


def code_run_by(node):
    """Where a process finds Cronce if it is started just as the node, its supervisor or a worker was."""
    found = set()
    for process in (psutil.Process(node.pid), *node.descendants()):
        with suppress(psutil.NoSuchProcess):
            argv, env, cwd = process.cmdline(), process.environ(), process.cwd()
            if "-m" in argv and (module := argv[argv.index("-m") + 1]).startswith("cronce"):
                env.pop("LD_PRELOAD", None)
                asked = [*argv[: argv.index("-m")], "-c", _WHERE_IS_CRONCE]
                found.add((module, Path(subprocess.check_output(asked, env=env, cwd=cwd, text=True).strip())))
    return found


def assert_runs_code_from(folder, node):
    found = code_run_by(node)
    assert {module for module, _ in found} >= {"cronce", "cronce.runners.supervisor", "cronce.runners.worker"}
    assert [each for each in found if not each[1].is_relative_to(folder)] == []


def wait_until_all_share_the_work(storm):
    since = time.time()
    wanted = {(host.name, kind) for host in storm.hosts for kind in ("slot", "message", "item")}

    def shared():
        evidence = storm.evidence()
        done = {(span.node, evidence.kind(span)) for span in evidence.spans if span.time > since}
        assert wanted - done == set()
        return "follower" in {kind for _, kind in done}

    wait_for(shared, 120, interval=0.5)


def wait_until_it_has_items_running(storm, host):
    running = {"state": "running", "kind": "item", "owner": host.name}
    wait_for(lambda: storm.cluster.db.tasks.find_one(running), 120)


@pytest.mark.parametrize("release", RELEASES, ids=str)
@pytest.mark.parametrize("gently", [True, False], ids=["stopped", "killed"])
def test_nodes_are_replaced_one_by_one_under_load(cluster, release, gently):
    old, new = release.command(), ["env", *CRONCE]  # Not forked: `code_run_by` reads its command line.
    old_code, new_code = Path(old[0]).parents[1], Path(cronce.__file__).parent

    def replace(host, command, code):
        wait_until_it_has_items_running(storm, host)
        with storm.ailing(host, Harm.KILLED):
            if gently:
                assert host.node.stop() == 0
            else:
                host.node.kill()
            host.command = command
            host.start()
            host.node.wait_until_ready(120)
        wait_until_all_share_the_work(storm)
        assert_runs_code_from(code, host.node)

    # A lease that outlasts any hiccup of the machine, so that only the upgrade could lose a run.
    with storm_over(cluster, seed=1, nodes=3, burst=60, command=old, lease=45, new_features=False) as storm:
        wait_until_all_share_the_work(storm)
        for host in storm.hosts:
            assert_runs_code_from(old_code, host.node)
        first, *others = storm.hosts
        replace(first, new, new_code)
        # Somebody changes their mind, and then changes it again.
        replace(first, old, old_code)
        for host in (*others, first):
            replace(host, new, new_code)
        evidence = storm.calm_down()

        assert {name: found for name, found in checker.violations(evidence).items() if found} == {}
        assert storm.tracebacks() == []
        assert evidence.set_aside == set()
        assert bool(cluster.runs(state="lost")) != gently
        assert [lock["_id"] for lock in cluster.db.job_locks.find() if len(lock["seen"]) > 1] == []
