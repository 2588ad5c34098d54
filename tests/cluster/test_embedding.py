"""`cronce.Node` inside applications, and the examples under examples/."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path

import httpx
import pytest

import cronce
from cronce.local.child import Child
from tests.support.cluster import ROOT
from tests.support.processes import port_of
from tests.support.waiting import wait_for

FORKING_APPLICATION = """
import os, sys, time, cronce

node = cronce.Node(name="parent")
node.start()
while not os.path.exists("ran"):
    time.sleep(0.05)
if os.fork() == 0:
    sys.exit()  # A child that ends must leave its parent's node alone.
os.wait()
if os.fork() == 0:
    time.sleep(600)  # One that lives on must not hold up the stop.
os.remove("ran")
while not os.path.exists("ran"):
    time.sleep(0.05)
started = time.monotonic()
node.stop()
print(time.monotonic() - started, flush=True)
"""


def copy_example(name, cluster):
    left_by_trying_it = shutil.ignore_patterns(".cronce", "*.sqlite3", "*.log")
    shutil.copytree(ROOT / "examples" / name, cluster.folder, dirs_exist_ok=True, ignore=left_by_trying_it)


def test_fastapi_under_four_workers_runs_each_slot_once(cluster):
    copy_example("fastapi_app", cluster)
    log = cluster.folder / "slots.log"
    log.touch()
    # A loaded machine can miss uvicorn's health check, which would replace a worker.
    flags = ["--workers", 4, "--port", 0, "--timeout-worker-healthcheck", 120]
    server = Child([sys.executable, "-m", "uvicorn", "app:app", *flags], cwd=cluster.folder, env=cluster.env)

    def lines():
        return [line.split() for line in log.read_text().splitlines()]

    def sign_up():
        url = f"http://127.0.0.1:{port_of(server.pid)}/signups?address=someone@example.com"
        return httpx.post(url, trust_env=False, timeout=60).raise_for_status().json()["task"]

    def report(method, query=""):
        url = f"http://127.0.0.1:{port_of(server.pid)}/customers/42/report{query}"
        return httpx.request(method, url, trust_env=False, timeout=60)

    try:
        wait_for(lambda: len({node for _, node in lines()}) == 4 and len(lines()) >= 12, 150)
        (task,) = {sign_up() for _ in range(4)}
        with cronce.Client(cluster.uri) as client:
            assert client.wait(task, 60)["output"] == "Welcome, someone@example.com\n"
            cluster.allow_new_features()
            assert [report("PUT", "?hour=9&zone=Asia/Tokyo").json()["changed"] for _ in "ab"] == [True, False]
            assert report("PUT", "?hour=25").status_code == 422
            assert [(row["key"], row["next_slot"].hour) for row in client.schedules()] == [("customer-42", 0)]
            assert report("DELETE").json() == {"removed": True}
        server.stop(90)
    finally:
        server.kill()

    slots = Counter(datetime.fromisoformat(slot) for slot, _ in lines())
    assert slots == Counter(run["slot"] for run in cluster.runs("note-slot", state="succeeded"))
    assert max(slots.values()) == len(cluster.runs("welcome")) == 1
    assert cluster.db.nodes.count_documents({}) == 0
    wait_for(lambda: not cluster.family.living())


def test_django_management_commands_run_in_a_warm_worker_and_in_a_fresh_process(cluster):
    copy_example("django_project", cluster)
    cluster.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{cluster.env['PATH']}"
    before_migrating = cluster.cli("try", "count-users", check=False)
    assert (before_migrating.returncode, "no such table" in before_migrating.stderr) == (1, True)

    subprocess.run([sys.executable, "manage.py", "migrate"], cwd=cluster.folder, check=True)
    cluster.start("a")
    assert (
        wait_for(lambda: cluster.runs("count-users", state="succeeded"), 90)[0]["output"]["head"]
        == "Staff: 0\n"
    )
    assert "succeeded" in cluster.cli("trigger", "clear-sessions", "--wait").stdout
    assert "2 jobs can start here" in cluster.cli("doctor").stdout


def test_leaving_the_context_waits_for_runs_and_the_node_can_start_again(cluster):
    config = cluster.write(
        {"job": {"every": "1s", "run_on": "web", "command": cluster.ledger.command("sleep 1")}}
    )
    node = cronce.Node(config, mongo_uri=cluster.uri, name="inside", tags=["web"])
    for _ in range(2):
        before = len(cluster.ledger.starts())
        with node:
            wait_for(lambda before=before: len(cluster.ledger.starts()) > before, 60)
        assert all(span.ended and span.node == "inside" for span in cluster.ledger.spans())
        assert cluster.db.nodes.count_documents({}) == 0


def test_an_application_may_fork_while_its_node_runs(cluster):
    cluster.write({"job": {"every": "1s", "command": "touch ran"}})
    with (cluster.folder / "output").open("w+") as output:
        argv = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING_APPLICATION]
        subprocess.run(argv, cwd=cluster.folder, env=cluster.env, stdout=output, check=True, timeout=120)
    assert float((cluster.folder / "output").read_text()) < 9
    assert cluster.runs(state="lost") == []
    assert cluster.db.nodes.count_documents({}) == 0


def test_a_job_that_imports_the_module_which_starts_the_node_starts_no_other(cluster):
    # Were the guard missing, the nodes started here would have no jobs, and so would not multiply.
    (cluster.folder / "application.py").write_text(
        "import cronce, threading\n"
        "cronce.Node('idle.yaml').start()\n"
        "def run(): print(threading.active_count())\n"
    )
    cluster.write_config({"jobs": {"idle": {"command": "true"}}}, "idle.yaml")
    cluster.write({"job": {"call": "application:run"}})
    assert cluster.cli("try", "job").stdout == "1\n"
    assert cluster.db.list_collection_names() == []


def test_a_bad_configuration_or_uri_raises_at_the_start(cluster):
    with pytest.raises(cronce.ConfigError, match="Did you mean 'command'"):
        cronce.Node(cluster.write({"job": {"comand": "true"}}), mongo_uri=cluster.uri).start()
    with pytest.raises(cronce.UsageError, match="URI is not valid"):
        cronce.Node(cluster.write({"job": {"command": "true"}}), mongo_uri="127.0.0.1:1:1").start()
