"""Deploys as people do them: a link that is swapped, and files that are edited in place."""

import shutil
import signal

import psutil
import pytest

from cronce import Client
from tests.support.cluster import CRONCE
from tests.support.waiting import wait_for

JOBS = """
jobs:
  plain: {call: "work:plain"}
  shared: {call: "work:shared"}
  command: {command: "sh work.sh"}
  below: {command: 'echo "$RELEASE $(cat name)"', cwd: data, env_file: release.env}
"""
WORK = """
from words import NAME
def plain(): print(NAME, open("data/name").read())
async def shared(): plain()
"""


def write_release(cluster, name, jobs=JOBS):
    folder = cluster.folder / "releases" / name
    (folder / "data").mkdir(parents=True)
    files = {"cronce.yaml": jobs, "work.py": WORK, "words.py": f"NAME = {name!r}", "data/name": name}
    files |= {"work.sh": f"echo {name} $(cat data/name)", "release.env": f"RELEASE={name}"}
    for file, text in files.items():
        (folder / file).write_text(text)
    return folder


def deploy(cluster, name, jobs=JOBS):
    folder = write_release(cluster, name, jobs)
    (cluster.folder / "next").symlink_to(folder)
    (cluster.folder / "next").replace(cluster.folder / "current")
    return folder


def outputs(cluster, jobs=("plain", "shared", "command", "below")):
    with Client(cluster.uri) as client:
        return {client.wait(task, 60)["output"] for task in [client.trigger(job) for job in jobs]}


@pytest.mark.parametrize("told_by", ["PWD", "--config"])
def test_a_node_follows_the_link_that_it_was_started_in(cluster, told_by):
    first, current = deploy(cluster, "one"), cluster.folder / "current"
    enter = ["sh", "-c", 'cd current && exec "$@"', "sh"] if told_by == "PWD" else ["env", "-C", "current"]
    config = current / "cronce.yaml" if told_by == "--config" else None
    cluster.env["PYTHONPATH"] = "."  # With this, Python cannot start in a folder that has been deleted.
    node = cluster.start("a", "--log-format", "json", command=[*enter, *CRONCE], config=config)
    assert outputs(cluster) == {"one one\n"}

    deploy(cluster, "broken", "jobs: [")
    wait_for(lambda: node.events("reload_failed"))
    assert outputs(cluster) == {"one one\n"}

    deploy(cluster, "two")
    node.signal(signal.SIGHUP)
    wait_for(lambda: node.events("reloaded"))
    shutil.rmtree(first)
    assert outputs(cluster) == {"two two\n"}

    (supervisor,) = psutil.Process(node.pid).children()
    supervisor.kill()
    wait_for(lambda: set(psutil.Process(node.pid).children()) - {supervisor})
    assert outputs(cluster) == {"two two\n"}
    assert node.stop() == 0


def test_workers_follow_links_in_cwd_and_python_path(cluster):
    first = deploy(cluster, "one")
    jobs = {name: {"call": f"work:{name}", "cwd": "current"} for name in ("plain", "shared")}
    cluster.write_config({"python": {"path": "current"}, "jobs": jobs})
    cluster.start("a")
    assert outputs(cluster, jobs) == {"one one\n"}
    deploy(cluster, "two")
    shutil.rmtree(first)
    assert outputs(cluster, jobs) == {"two two\n"}


def test_edited_code_replaces_the_warm_workers_and_the_node_says_so(cluster):
    folder = write_release(cluster, "one")
    node = cluster.start("a", "--log-format", "json", command=["env", "-C", folder, *CRONCE])
    assert outputs(cluster) == {"one one\n"}
    assert node.events("code_changed") == []

    (folder / "words.py").write_text("NAME = 'edited'")
    (event,) = wait_for(lambda: node.events("code_changed"))
    assert event["file"] == str(folder / "words.py")
    assert outputs(cluster, ["plain", "shared"]) == {"edited one\n"}
    assert len(node.events("code_changed")) == 1


def test_an_edit_during_a_slow_import_is_noticed(cluster):
    slow = "import os, time\nopen('importing', 'w')\nwhile not os.path.exists('gate'): time.sleep(0.02)\n"
    (cluster.folder / "slow.py").write_text(slow + "def work(): print('old')")
    cluster.write({"job": {"call": "slow:work"}})
    node = cluster.start("a", "--log-format", "json")
    wait_for((cluster.folder / "importing").exists)
    (cluster.folder / "slow.py").write_text("def work(): print('new')")
    (cluster.folder / "gate").touch()
    wait_for(lambda: node.events("code_changed"))
    assert outputs(cluster, ["job"]) == {"new\n"}
