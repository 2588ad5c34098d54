"""The files under deploy/: their syntax, and their commands run as plain processes."""

import configparser
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from tests.support.cluster import ROOT
from tests.support.processes import port_of
from tests.support.waiting import wait_for

UNIT = (ROOT / "deploy/cronce.service").read_text().replace("/opt/cronce", sys.prefix)
MANIFEST = ROOT / "deploy/kubernetes.yaml"


def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / "cronce.service").write_text(UNIT)
    argv = ["systemd-analyze", "verify", tmp_path / "cronce.service"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0
    assert "cronce.service" not in result.stderr


def test_systemd_is_told_to_leave_a_dead_node_s_supervisor_to_end_its_lease():
    assert "\nKillMode=process\n" in UNIT


def test_the_unit_s_commands_start_reload_and_stop_a_node(cluster):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(UNIT.replace("/etc/cronce", str(cluster.folder)))
    program, verb, *flags = shlex.split(unit["Service"]["ExecStart"])
    assert verb == "start"

    def start():
        return cluster.start("unit", *flags, command=[program], wait=False)

    cluster.write_config("jobs: [", "jobs/all.yaml")
    assert start().wait() == unit["Service"].getint("RestartPreventExitStatus")

    jobs = {
        "code": {"every": "1s", "call": "chore:run"},
        "long": {"command": cluster.ledger.command("sleep 2")},
    }
    cluster.write_config({"jobs": jobs}, "jobs/all.yaml")
    (cluster.folder / "chore.py").write_text("def run(): print('old')")
    node = start()
    wait_for(lambda: cluster.runs("code", **{"output.head": "old\n"}), 90)
    (cluster.folder / "chore.py").write_text("def run(): print('edited')")
    subprocess.run(unit["Service"]["ExecReload"].replace("$MAINPID", str(node.pid)), shell=True, check=True)
    wait_for(lambda: cluster.runs("code", **{"output.head": "edited\n"}), 60)

    cluster.cli("trigger", "long")
    wait_for(cluster.ledger.starts)
    assert node.stop() == 0
    assert [run["state"] for run in cluster.runs("long")] == ["succeeded"]


def test_the_manifest_fits_the_schemas_of_the_kubernetes_api():
    argv = [Path(sys.executable).with_name("kubernetes-validate"), "--strict", MANIFEST]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("passed for resource") == 4


def mount(folder, files, version):
    """As the kubelet writes a ConfigMap: a new folder, and one link swapped."""
    (folder / version).mkdir(parents=True)
    for name, text in files.items():
        (folder / version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..data_tmp").symlink_to(version)
    (folder / "..data_tmp").replace(folder / "..data")


def test_the_pod_s_command_configuration_and_probes_work(cluster):
    objects = {each["kind"]: each for each in yaml.safe_load_all(MANIFEST.read_text())}
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    (port,), (volume,), files = container["ports"], container["volumeMounts"], objects["ConfigMap"]["data"]
    address, folder = "127.0.0.1:0", cluster.folder / "volume"
    verb, *flags = (
        argument.replace(f"0.0.0.0:{port['containerPort']}", address).replace(
            volume["mountPath"], str(folder)
        )
        for argument in container["args"]
    )
    assert (verb, f"--http={address}" in flags) == ("start", True)

    def probe(kind):
        request = container[f"{kind}Probe"]["httpGet"]
        assert request["port"] == port["name"]
        # The kubelet sends no token, and the pod's address as the host.
        url = f"http://127.0.0.1:{port_of(node.pid)}{request['path']}"
        return httpx.get(url, headers={"Host": "pod.invalid:8420"}, trust_env=False, timeout=30).status_code

    mount(folder, files, "..first")
    proxy = cluster.proxy()
    proxy.cut()
    node = cluster.start("pod", *flags, env={"CRONCE_HTTP_TOKEN": "t" * 64}, proxy=proxy, wait=False)
    wait_for(lambda: probe("startup") == 200, 90, tolerate=(httpx.TransportError,))
    assert (probe("liveness"), probe("readiness")) == (200, 503)
    proxy.heal()
    wait_for(lambda: probe("readiness") == 200, 90)
    wait_for(lambda: cluster.runs("hello", state="succeeded"), 60)

    mount(folder, {name: text.replace("hello:", "renamed:") for name, text in files.items()}, "..second")
    wait_for(lambda: cluster.lock("renamed"))
    assert node.stop() == 0
    assert node.events("stopped")


def test_a_first_signal_waits_a_second_stops_the_runs_and_a_third_kills_them(cluster):
    stubborn = "trap 'touch asked' TERM; touch running; while :; do sleep 0.1; done"
    cluster.write({"stubborn": {"every": "1s", "command": stubborn, "kill_grace": "1h"}})
    node = cluster.start("a")
    wait_for((cluster.folder / "running").exists)
    node.signal(signal.SIGTERM)
    wait_for(lambda: node.lease()["stopping"])
    assert not (cluster.folder / "asked").exists()
    node.signal(signal.SIGTERM)
    wait_for((cluster.folder / "asked").exists)
    assert node.alive
    assert node.stop() == 0
    assert [run["reason"] for run in cluster.runs(state="lost")] == ["its node was shut down"]
