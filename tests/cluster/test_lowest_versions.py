"""Cronce on the oldest release of each dependency that pyproject.toml allows."""

import json
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.cluster import ROOT
from tests.support.gateways import QuietHandler, serving
from tests.support.waiting import wait_for
from tests.web.serving import Site

CHORES = """
import os
def plain(word): print(word, os.environ["FROM_FILE"])
async def awaited(): print("awaited")
"""
EMBEDDED = """
import cronce
with cronce.Node(name="embedded", tags="inside"), cronce.Client() as client:
    print(client.wait(client.trigger("inside"), 60)["state"])
"""
FETCH = """
import pathlib, sys
from cronce.local.conda import fetch
print(*(fetch("libzlib", pathlib.Path(sys.argv[1])).parent / "lib").glob("libz.*"))
"""


def lowest_versions() -> dict[str, str | None]:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return {
        requirement.name: next(
            (each.version for each in requirement.specifier if each.operator == ">="), None
        )
        for requirement in map(Requirement, dependencies)
    }


class Receiver(QuietHandler):
    def do_POST(self):
        self.server.bodies[self.path] = json.loads(self.body())
        self.answer(200)


@pytest.fixture
def receiver():
    with serving(Receiver) as server:
        server.bodies = {}
        yield server


@pytest.fixture
def programs(tmp_path):
    """The `bin` of a new environment. What the dependencies depend on is as new as they allow."""
    pins = [f"{name}=={version}" for name, version in lowest_versions().items()]
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", tmp_path / "venv/bin/python"]
    subprocess.run([*pip, "install", *pins, ROOT], check=True)
    return tmp_path / "venv/bin"


def test_every_dependency_has_a_lower_bound():
    lowest = lowest_versions()
    assert [name for name in lowest if lowest[name] is None] == []
    assert Version(lowest["pymongo"]) >= Version("4.13.2")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_library_does_its_part(cluster, programs, receiver, tmp_path):
    def run(program, *args, status=0):
        done = subprocess.run(
            [programs / program, *args],
            cwd=cluster.folder,
            env=cluster.env,
            input="",
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Warning" not in done.stderr and "Traceback" not in done.stderr
        return done.stdout + done.stderr

    address = f"127.0.0.1:{receiver.port}"
    (cluster.folder / "chores.py").write_text(CHORES)
    (cluster.folder / "chores.env").write_text("FROM_FILE='a value'\n")
    on_workdays = {"schedule": "0 9 * * 1-5", "timezone": "Europe/Berlin", "skip_on": {"holidays": "DE-BY"}}
    jobs = {
        "tick": {"every": "1s", "command": "echo tick"},
        "workdays": {"command": "true", **on_workdays},
        "plain": {"call": "chores:plain", "args": {"word": "plain"}, "env_file": "chores.env"},
        "awaited": {"call": "chores:awaited"},
        "request": {"http": {"url": f"http://{address}/request", "method": "POST", "body": {"n": 1}}},
        "breaks": {"command": "false", "notify": {"to": f"json://{address}/alert"}},
        "follows": {"after": "breaks", "when": "failure", "command": "true"},
        "inside": {"command": "true", "run_on": "inside"},
    }
    cluster.write(jobs)

    assert "--mongo-uri" in run("cronce", "status", "--help")
    assert "--no-such-flag" in run("cronce", "status", "--no-such-flag", status=2)
    run("cronce", "validate")
    mistaken = cluster.write_config({"jobs": {"a": {"command": "true", "retries": "many"}}}, "other/bad.yaml")
    assert "retries 'many'" in run("cronce", "validate", "--config", mistaken, status=2)
    # The 6th is a holiday in Bavaria.
    coming = run("cronce", "next", "workdays", "--after", "2027-01-05T12:00Z", "--count", "1")
    assert "2027-01-07" in coming and "Monday through Friday" in coming
    assert "every kind of query" in run("cronce", "doctor")
    assert "pymongo[zstd]" in run(
        "cronce", "status", "--mongo-uri", f"{cluster.uri}&compressors=zstd", status=2
    )

    with Site(cluster, command=[programs / "cronce"]) as site:
        wait_for(lambda: len(cluster.runs("tick", state="succeeded")) >= 2, 60)
        for job in ("plain", "awaited", "request"):
            assert site.run(job)["state"] == "succeeded"
        assert "plain a value" in run("cronce", "logs", "plain")
        assert receiver.bodies["/request"] == {"n": 1}
        run("cronce", "enqueue", "awaited")
        wait_for(lambda: cluster.runs("awaited", kind="message", state="succeeded"))
        run("cronce", "trigger", "breaks", "--wait", status=1)
        assert "breaks" in wait_for(lambda: receiver.bodies.get("/alert"), 60)["title"]
        wait_for(lambda: cluster.runs("follows", state="succeeded"))
        assert "succeeded" in run("python", "-c", EMBEDDED)

        assert "failing" in run("cronce", "status")
        assert {job["job"] for job in site.read("/api/jobs")} == set(jobs)
        assert site.post("/api/jobs/plain/enqueue", json={"delay": "never"}).is_client_error
        assert "/api/jobs" in site.read("/api/openapi.json")["paths"]
        for page in ("/", "/jobs/tick", "/runs", "/timeline"):
            assert "tick" in site.get(page).raise_for_status().text
        for path in ("/nodes", "/queues", "/healthz", "/static/dashboard.css"):
            site.get(path).raise_for_status()
        assert 'cronce_runs_total{state="failed"} 1.0' in site.get("/metrics").text
        assert site.node.stop() == 0
    assert "Traceback" not in site.node.log() and "unexpected error" not in site.node.log()
    assert "libz." in run("python", "-c", FETCH, tmp_path / "cache")
