"""`limits` on real nodes, enforced by looking and by the kernel."""

import os
import secrets
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from cronce import Client
from tests.support.cluster import Cluster
from tests.support.supervised import CODE, Supervised
from tests.support.waiting import wait_for

HOG = f"{sys.executable} {CODE[0]}/hogs.py"
LIMIT = {"limits": {"memory": "120MB"}}
OVER = {
    "def": {"call": "hogs:hold"},
    "async": {"call": "hogs:hold_async"},
    "child": {"command": f"echo began; {HOG} 300; sleep 30"},
    "together": {"command": f"for n in 1 2 3; do {HOG} 50 & done; wait"},
}
WITHIN = {
    "reserves": {"call": "hogs:reserve"},
    "shares": {"call": "hogs:share"},
    "spawns": {"call": "hogs:spawn"},
}


@contextmanager
def spare_cgroup():
    """It takes root. With version 1 it lies in our own; with version 2 that has processes, so beside it."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent = Path(f"/sys/fs/cgroup/memory{own['memory']}" if "memory" in own else "/sys/fs/cgroup")
    (folder := parent / f"cronce-test-{secrets.token_hex(4)}").mkdir()
    try:
        yield folder
    finally:
        for each in (*folder.glob("cronce-*"), folder):
            wait_for(lambda each=each: each.rmdir() is None, tolerate=(OSError,))


@pytest.fixture(scope="module", params=["looking", pytest.param("cgroup", marks=pytest.mark.slow)])
def cgroup(request):
    if request.param == "looking":
        yield None
    else:
        with spare_cgroup() as folder:
            yield folder


@pytest.fixture(scope="module")
def cluster(mongod, cgroup):
    with Cluster(mongod) as cluster:
        jobs = {name: job | LIMIT for name, job in (OVER | WITHIN).items()}
        jobs |= {
            "beside": {"command": cluster.ledger.held(cluster.folder / "gate")},
            "free": {"call": "hogs:hold", "args": {"megabytes": 150, "seconds": 0.1}},
            "fresh": {"call": "os:getpid", "limits": {"nice": 5}},
            "nice": {"command": "nice; id -u", "limits": {"nice": 19, "memory": "50MB"}},
        }
        if os.geteuid() == 0:
            jobs["nice"] |= {"user": "nobody", "cwd": "/"}
        cluster.write_config({"python": {"path": CODE}, "jobs": jobs})
        cluster.start("a", env={"CRONCE_CGROUP": str(cgroup or "")})
        yield cluster


@pytest.fixture(scope="module")
def run(cluster):
    with Client(cluster.uri) as client:
        yield lambda job: client.wait(client.trigger(job), 60)


def test_a_job_that_passes_its_memory_fails_with_that_reason_and_the_others_go_on(cluster, cgroup, run):
    cluster.cli("trigger", "beside")
    cluster.ledger.wait_for_starts("beside")
    for job in OVER:
        ended = run(job)
        assert (job, ended["state"]) == (job, "failed")
        assert ended["reason"].startswith("it passed its memory limit of 120MB")
        assert ended["output"].startswith("began") == (job == "child")
    assert run("free")["state"] == "succeeded"
    (cluster.folder / "gate").touch()
    wait_for(lambda: cluster.runs("beside", state="succeeded"))
    assert not cgroup or list(cgroup.glob("cronce-*")) == []


@pytest.mark.parametrize("job", WITHIN)
def test_memory_that_is_only_reserved_or_is_shared_does_not_add_up(run, job):
    assert run(job)["reason"] is None


def test_nice_holds_from_the_start_and_for_another_user(run):
    assert run("nice")["output"] == f"19\n{os.geteuid() or 65534}\n"


def test_limits_give_each_call_its_own_process(run):
    assert run("fresh")["result"] != run("fresh")["result"]


def test_a_folder_that_is_no_cgroup_fails_only_the_jobs_that_need_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CRONCE_CGROUP", str(tmp_path))
    jobs = {"a": {"command": "true"} | LIMIT, "b": {"call": "os:getpid"} | LIMIT, "c": {"command": "true"}}
    with Supervised(tmp_path, jobs) as supervised:
        for job in "ab":
            assert f"cannot enforce `limits.memory` in CRONCE_CGROUP={tmp_path}" in supervised.run(job).reason
        assert supervised.run("c").state == "succeeded"
