"""`cronce dev`, as a person at a terminal uses it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import HTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler
from urllib.parse import urlsplit

import httpx
import pytest
import yaml
from pymongo import MongoClient

from cronce.errors import CronceError, UsageError
from cronce.local import conda, mongod
from cronce.local.child import Child
from cronce.local.dev import run_dev
from cronce.local.state import dev_uri
from tests.support import wait_for
from tests.support.cluster import CRONCE, ROOT, plain_environment
from tests.support.ledger import Ledger
from tests.support.processes import Family, listening_ports


class Project:
    """A folder in which someone runs `cronce dev`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.command = CRONCE
        self.family = Family()
        self.env = plain_environment() | self.family.env
        self.ledger = Ledger(folder / "ledger")
        self.started: list[Child] = []

    def write(self, body: str = ":", **top_level: str) -> None:
        jobs = {"tick": {"every": "1s", "command": self.ledger.command(body)}}
        (self.folder / "cronce.yaml").write_text(yaml.safe_dump({"jobs": jobs, **top_level}))

    def dev(self, nodes: int = 1) -> Child:
        with (self.folder / "output").open("wb") as output:
            argv = [*self.command, "dev", "--nodes", nodes]
            self.started.append(Child(argv, env=self.env, stdout=output, stderr=subprocess.STDOUT))
        return self.started[-1]

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def find(self, pattern: str) -> str:
        return wait_for(lambda: re.search(pattern, self.output()), 90, what=f"`dev` to print {pattern}")[1]

    def cli(self, *args: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self.command, *args], env=self.env, input="", capture_output=True, text=True)

    def wait_for_a_run(self) -> None:
        before = len(self.ledger.starts())
        wait_for(lambda: len(self.ledger.starts()) > before, 90)


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    project = Project(folder)
    yield project
    for dev in project.started:
        dev.kill()
    project.family.kill()
    if project.started:
        print(project.output())


def test_three_nodes_take_turns_and_go_on_when_one_is_killed(project):
    project.write()
    project.dev(nodes=3)
    everyone = {"node-a", "node-b", "node-c"}
    wait_for(lambda: {start.node for start in project.ledger.starts()} == everyone, 90)

    assert project.find(r"MongoDB +(\S+)") == dev_uri()
    assert {node["name"] for node in json.loads(project.cli("nodes", "--json").stdout)} == everyone
    assert httpx.get(project.find(r"Dashboard +(\S+)") + "/healthz", trust_env=False).status_code == 200
    assert (project.folder / ".cronce/.gitignore").read_text() == "*\n"

    second = project.cli("dev")
    assert second.returncode == 1
    assert "already running" in second.stderr

    os.kill(int(project.find(r"node-a \(pid (\d+)\)")), signal.SIGKILL)
    assert project.find(r"node-a ended \((.*)\); still running: node-b, node-c") == "killed by SIGKILL"
    survivor = project.find(r"See it on the dashboard at (\S+)")
    assert "node-b" in httpx.get(survivor, trust_env=False, timeout=30).text
    project.wait_for_a_run()
    assert project.ledger.doubles() == []


@pytest.mark.slow
def test_its_nodes_pick_up_a_new_included_file(project):
    Path("teams").mkdir()
    Path("teams/empty.yaml").touch()
    project.write()
    Path("cronce.yaml").rename("tick.txt")
    Path("cronce.yaml").write_text("include: teams")
    project.dev()
    project.find(r"(joined with 0 jobs)")
    Path("tick.txt").rename("teams/tick.yaml")
    assert project.find(r"reloaded (\d+) job") == "1"
    project.wait_for_a_run()


def test_a_dashboards_port_is_taken_by_the_time_it_is_printed_and_only_its_node_holds_it(project):
    project.write()
    project.dev()
    dashboard = project.find(r"Dashboard +(\S+)")
    port = urlsplit(dashboard).port
    with pytest.raises(OSError, match="already in use"):
        socket.create_server(("127.0.0.1", port)).close()
    assert httpx.get(dashboard + "/healthz", trust_env=False, timeout=90).is_success

    project.wait_for_a_run()
    node = int(project.find(r"node-a \(pid (\d+)\)"))
    wait_for(
        lambda: [one.pid for one in project.family.living() if port in listening_ports(one.pid)] == [node]
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_no_process_is_left_after(project, name):
    project.write("sleep 600" if name == "SIGKILL" else "sleep 1")
    dev = project.dev()
    project.wait_for_a_run()
    os.killpg(dev.pid, signal.Signals[name])

    if name == "SIGKILL":
        assert dev.wait(60) == -signal.SIGKILL
    else:
        assert dev.wait(60) == 0
        assert all(span.ended for span in project.ledger.spans())
    assert dev_uri() is None
    wait_for(lambda: not project.family.living(), 60)


def test_a_second_ctrl_c_stops_the_runs(project):
    project.write("sleep 600")
    dev = project.dev()
    project.wait_for_a_run()
    dev.signal(signal.SIGINT)
    project.find("(Stopping)")
    dev.signal(signal.SIGINT)
    assert dev.wait(60) == 0
    assert project.ledger.ends() == []
    wait_for(lambda: not project.family.living())


def test_ctrl_c_while_mongodb_starts_leaves_no_process(project):
    project.write()
    dev = project.dev()
    wait_for((project.folder / ".cronce/mongod.log").exists, 90, interval=0.01)
    dev.signal(signal.SIGINT)
    assert dev.wait(60) == 0
    wait_for(lambda: not project.family.living())


def test_ctrl_c_in_the_instant_that_a_child_is_born_leaves_no_process(project):
    script = (
        "import os, signal; from cronce.local.child import Child\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "Child(['sleep', 600], preexec_fn=lambda: os.kill(os.getppid(), signal.SIGINT))"
    )
    assert subprocess.run([sys.executable, "-c", script], env=project.env).returncode == -signal.SIGINT
    wait_for(lambda: not project.family.living())


@contextmanager
def occupied(port):
    """By a server that hangs up: mongod asks at its old address, and would wait 30 s for a silent one."""
    address = ("127.0.0.1", port)
    with wait_for(lambda: HTTPServer(address, BaseRequestHandler), 120, tolerate=(OSError,)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def test_mongod_moves_if_a_rival_that_has_also_bound_its_port_listens_first(tmp_path):
    server = mongod.Mongod(mongod.find_mongod(), tmp_path)
    contested = server.port
    with socket.socket() as rival, ThreadPoolExecutor() as pool:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        rival.bind(("127.0.0.1", contested))
        try:
            started = pool.submit(server.start)
            # It binds before it opens its storage, and listens after.
            wait_for(
                lambda: server.child and b"Opening WiredTiger" in server.log.read_bytes(), interval=0.005
            )
            rival.listen()
            started.result()
            assert server.port != contested
        finally:
            server.stop()


@pytest.mark.slow
def test_a_restart_keeps_the_data_after_a_kill_and_on_another_port(project):
    # A production URI in the file must not draw dev's nodes away from its own MongoDB.
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        project.write(mongo_uri=f"mongodb://127.0.0.1:{nowhere.getsockname()[1]}/production")
        dev = project.dev()
        project.wait_for_a_run()
        with MongoClient(dev_uri()) as client:
            first_run = wait_for(lambda: client.cronce.runs.find_one({"state": "succeeded"}))
        dev.kill()

        dev = project.dev()
        old_port = urlsplit(project.find(r"MongoDB +(mongodb:\S+)")).port
        project.wait_for_a_run()
        assert dev.stop(60) == 0

        with occupied(old_port):
            project.dev()
            project.wait_for_a_run()
            assert urlsplit(dev_uri()).port != old_port
            with MongoClient(dev_uri()) as client:
                assert client.cronce.runs.find_one({"_id": first_run["_id"]})
    assert project.ledger.doubles() == []


@pytest.mark.slow
def test_dev_ends_and_says_why_when_mongodb_dies(project):
    project.write()
    dev = project.dev()
    project.wait_for_a_run()
    next(process for process in project.family.living() if process.name() == "mongod").kill()
    assert dev.wait(60) == 1
    assert "mongod ended (killed by SIGKILL)" in project.output()
    wait_for(lambda: not project.family.living(), 60)


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_the_wheel_runs_jobs_outside_the_checkout(project, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = ["install", "--no-compile", "--constraint", ROOT / "constraints.txt", *tmp_path.glob("*.whl")]
    subprocess.run([*pip, "--python", venv / "bin/python", *install], check=True)
    assert (Path(sysconfig.get_path("purelib", vars={"base": venv})) / "cronce/py.typed").exists()

    project.command = [venv / "bin/cronce"]
    project.env.pop("PYTHONPATH", None)
    assert project.cli("init").returncode == 0
    dev = project.dev(nodes=2)
    dashboard = project.find(r"Dashboard +(\S+)")

    def succeeded():
        history = project.cli("history", "--json")
        assert history.returncode == 0, history.stderr
        return [run for run in json.loads(history.stdout) if run["state"] == "succeeded"]

    assert wait_for(succeeded, 120, interval=1)[0]["node"] in ("node-a", "node-b")
    assert wait_for(lambda: httpx.get(dashboard, trust_env=False), tolerate=(httpx.HTTPError,)).is_success
    assert dev.stop(60, signal.SIGINT) == 0
    wait_for(lambda: not project.family.living())


@pytest.mark.parametrize("count", [0, 27])
def test_an_absurd_number_of_nodes_is_refused(project, count):
    with pytest.raises(UsageError, match="from 1 to 26"):
        run_dev(Path("cronce.yaml"), count)


def test_a_folder_without_a_live_dev_has_no_uri(project):
    assert dev_uri() is None
    Path(".cronce").mkdir()
    Path(".cronce/dev.json").write_text('{"uri": "mongodb://127.0.0.1:1"}')
    assert dev_uri() is None


class TestFindingMongod:
    @pytest.fixture
    def installs(self, tmp_path, monkeypatch):
        """In place of the installer, a script that notes each call and fails while `offline` exists."""
        script = (
            'cd "$0"; echo "$1" >> installs; mkdir -p "$2/bin"; sleep 0.2\n'
            'if [ -e offline ]; then touch "$2/debris"; echo "no route"; exit 1; fi'
        )
        monkeypatch.setattr(
            conda, "python_module", lambda _, *args: ["/bin/sh", "-c", script, tmp_path, *args]
        )
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
        (tmp_path / "installs").touch()
        return lambda: (tmp_path / "installs").read_text().splitlines()

    @staticmethod
    def put_on_path(folder: Path, version: str) -> Path:
        program = folder / "mongod"
        program.write_text(f"#!/bin/sh\necho 'db version v{version}'\n")
        program.chmod(0o755)
        return program

    def test_the_one_on_path_is_preferred(self, tmp_path, installs):
        program = self.put_on_path(tmp_path, "7.0.2")
        assert mongod.find_mongod() == program
        assert installs() == []

    def test_one_that_is_too_old_is_passed_over(self, tmp_path, installs):
        self.put_on_path(tmp_path, "4.4.0")
        assert mongod.find_mongod() == tmp_path / "cronce/mongodb-8.0/bin/mongod"

    def test_fetches_at_the_same_time_install_once(self, installs):
        with ThreadPoolExecutor() as pool:
            assert len(set(pool.map(conda.fetch, ["mongodb 8.0.*"] * 4))) == 1
        assert installs() == ["mongodb 8.0.*"]

    def test_a_failed_fetch_says_how_to_install_and_is_redone_from_scratch(self, tmp_path, installs):
        self.put_on_path(tmp_path, "4.4.0")
        (tmp_path / "offline").touch()
        with pytest.raises(CronceError, match=r"(?s)no route.*brew install"):
            mongod.find_mongod()
        (tmp_path / "offline").unlink()
        assert not (mongod.find_mongod().parents[1] / "debris").exists()
        assert len(installs()) == 2
