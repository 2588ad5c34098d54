"""The container files, as far as they can be checked without a Docker engine."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from cronce.local.mongod import Mongod, find_mongod
from tests.support import wait_for
from tests.support.cluster import ROOT
from tests.support.prepare import fetch_compose

NODES = ("node-a", "node-b", "node-c")


@pytest.fixture(scope="module")
def services():
    resolved = subprocess.run(
        [fetch_compose(), "config", "--format", "json"], cwd=ROOT, capture_output=True, text=True
    )
    assert resolved.returncode == 0, resolved.stderr
    return json.loads(resolved.stdout)["services"]


def instructions(name: str) -> list[list[str]]:
    lines = [line.split() for line in (ROOT / "Dockerfile").read_text().splitlines()]
    return [line[1:] for line in lines if line[:1] == [name]]


def test_three_nodes_differ_only_in_name(services):
    assert set(services) == {"mongo", *NODES}
    for name in NODES:
        assert services[name] == services["node-a"] | {"hostname": name}


def test_nodes_wait_for_a_healthy_mongodb_that_keeps_its_data_and_stays_private(services):
    mongo = services["mongo"]
    assert services["node-a"]["depends_on"]["mongo"]["condition"] == "service_healthy"
    assert [(volume["type"], volume["target"]) for volume in mongo["volumes"]] == [("volume", "/data/db")]
    assert "ports" not in mongo


def test_the_uri_names_the_replica_set_that_the_health_check_forms(services):
    uri = urlsplit(services["node-a"]["environment"]["CRONCE_MONGO_URI"])
    [name] = parse_qs(uri.query)["replicaSet"]
    command, check = services["mongo"]["command"], services["mongo"]["healthcheck"]["test"][-1]
    assert command[command.index("--replSet") + 1] == name
    assert f'_id: "{name}"' in check
    assert f'host: "{uri.netloc}"' in check


def test_mongodb_is_told_what_it_needs_to_start_on_a_new_kernel(services):
    assert services["mongo"]["environment"]["GLIBC_TUNABLES"] == "glibc.pthread.rseq=1"


def test_a_local_mongodb_starts_under_the_official_image_s_tunable_and_keeps_others(tmp_path, monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0:glibc.malloc.arena_max=2")
    server = Mongod(find_mongod(), tmp_path, ["--wiredTigerCacheSizeGB", 0.25])
    server.start()
    try:
        # The loader of some glibcs cuts the variable at each colon, in place.
        environment = Path(f"/proc/{server.child.pid}/environ").read_bytes().replace(b"\0", b":")
    finally:
        server.child.kill()
    assert b"GLIBC_TUNABLES=glibc.malloc.arena_max=2:glibc.pthread.rseq=1:" in environment


def test_the_image_does_not_run_as_root():
    assert int(instructions("USER")[-1][0]) > 0


def test_what_the_image_copies_exists_and_is_not_ignored():
    let_in = (ROOT / ".dockerignore").read_text().split()
    sources = [path for words in instructions("COPY") if "--from" not in words[0] for path in words[:-1]]
    assert {"scheduler", "config", "jobs"} <= set(sources)
    assert [path for path in sources if not (ROOT / path).exists() or f"!{path}" not in let_in] == []


def test_a_node_runs_the_examples_with_the_container_s_command_and_files(services, cluster):
    for folder in ("config", "jobs"):
        shutil.copytree(ROOT / folder, cluster.folder / folder)
    verb, *flags = services["node-a"]["command"]
    assert verb == "start"
    node = cluster.start("node-a", *flags, env={"PYTHONPATH": ""})
    wait_for(lambda: cluster.runs(state="succeeded"), 90)
    assert node.stop() == 0
