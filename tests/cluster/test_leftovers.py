"""Work that leaves its process group or its coroutine is dead before the job's lock is free."""

import os
import signal
import time

import psutil
import pytest

from tests.support.cluster import CRONCE
from tests.support.processes import is_alive, kill_all
from tests.support.supervised import CODE
from tests.support.waiting import wait_for

WRAPPED = "timeout 600 sh work.sh; true"


def write_wrapped(cluster, lease=45, more=None, **keys):
    work = 'while :; do echo "$CRONCE_JOB $CRONCE_FENCE $$" >> beats; sleep 0.05; done'
    (cluster.folder / "work.sh").write_text(work)
    (cluster.folder / "beats").touch()
    jobs = {"export": {"every": "1s", "command": WRAPPED, **keys}} | (more or {})
    python = {"path": CODE}
    cluster.write_config({"cluster": {"lease": lease}, "python": python, "jobs": jobs})


def beats(cluster, job="export"):
    """Pairs of fence and process."""
    lines = [line.split() for line in (cluster.folder / "beats").read_text().splitlines()]
    return [(int(fence), int(pid)) for name, fence, pid in lines if name == job]


def assert_one_copy_at_a_time(cluster, runs, job="export"):
    wait_for(lambda: len(set(beats(cluster, job))) >= runs)
    seen = len(beats(cluster, job))
    wait_for(lambda: len(beats(cluster, job)) > seen + 10)
    assert beats(cluster, job) == sorted(beats(cluster, job))


def test_copies_do_not_pile_up_under_a_timeout_or_replace(cluster):
    quickly = {"timeout": "500ms", "kill_grace": "500ms"}
    more = {
        "replaced": {"every": "1s", "command": WRAPPED, "overlap": "replace"},
        "sync": {"every": "1s", "call": "escapes:asleep_in_a_thread", **quickly},
    }
    write_wrapped(cluster, more=more, **quickly)
    cluster.start("a")
    assert_one_copy_at_a_time(cluster, 3)
    assert_one_copy_at_a_time(cluster, 3, "replaced")
    wait_for(lambda: cluster.runs("sync", state="timed_out")[1:])
    runs = cluster.runs("sync", state="timed_out")
    assert all("ends with its worker" in run["output"]["head"] for run in runs)


@pytest.mark.parametrize("victims", ["node", "node and supervisor"])
def test_a_wrapped_command_dies_with_its_node(cluster, victims):
    write_wrapped(cluster, lease=3)
    node = cluster.start("a")
    _, pid = wait_for(lambda: beats(cluster)[20:])[0]
    doomed = [psutil.Process(node.pid)]
    if victims != "node":
        doomed += doomed[0].children()
    for process in doomed:
        process.suspend()
    kill_all(reversed(doomed))
    wait_for(lambda: not is_alive(pid), 2)


def test_a_node_that_is_killed_in_a_container_frees_its_job_within_3_seconds(cluster):
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    write_wrapped(cluster)
    container = cluster.start(
        "contained", command=["unshare", *as_root, "--pid", "--fork", "--mount-proc", *CRONCE], wait=False
    )
    wait_for(lambda: beats(cluster), 60)
    cluster.start("heir")
    (init,) = psutil.Process(container.pid).children()
    killed_at = time.time()
    init.children()[0].kill()

    wait_for(lambda: cluster.lock("export")["owner"] == "heir", 20)
    assert time.time() - killed_at < 3
    assert container.wait() == 128 + signal.SIGKILL
    assert_one_copy_at_a_time(cluster, 2)
