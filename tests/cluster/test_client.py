"""`cronce.Client`, as an application uses it."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import cronce
from tests.support.cluster import Cluster

FORKING = """
import os, sys, cronce

client = cronce.Client()
client.enqueue("echo", "before")
children = []
for number in range(3):
    if (child := os.fork()) == 0:
        print(client.wait(client.enqueue("echo", number), 60)["output"] + "\\n", end="", flush=True)
        sys.exit()
    children.append(child)
assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
print(client.wait(client.enqueue("echo", "after"), 60)["output"])
"""


@pytest.fixture(scope="module")
def cluster(mongod):
    with Cluster(mongod) as cluster:
        cluster.write({"echo": {"command": "cat"}})
        cluster.start("a")
        yield cluster


def test_a_client_works_in_parent_and_children_after_a_fork(cluster):
    argv = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING]
    result = subprocess.run(argv, env=cluster.env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(result.stdout.split()) == ['"after"', "0", "1", "2"]


def test_threads_share_a_client_which_connects_again_after_closing(cluster):
    with cronce.Client(cluster.uri) as client, ThreadPoolExecutor(8) as pool:
        runs = pool.map(lambda number: client.wait(client.enqueue("echo", number), 60), range(16))
        assert [int(run["output"]) for run in runs] == list(range(16))
    with client:
        (run,) = client.history("echo", limit=1)
        assert run["finished_at"].utcoffset().total_seconds() == 0
        assert client.logs(run["run_id"]).isdigit()


def test_mistakes_raise_cronce_s_own_errors(cluster):
    with cronce.Client(cluster.uri) as client:
        with pytest.raises(cronce.NotFoundError, match="Did you mean 'echo'"):
            client.trigger("eco")
        with pytest.raises(cronce.UsageError, match="must be text"):
            client.why({"$ne": ""})
        with pytest.raises(cronce.UsageError, match="all=True"):
            client.pause()
        with pytest.raises(cronce.UsageError, match="must be a list"):
            client.enqueue_many("echo", "abc")


def test_an_unreachable_mongodb_raises_after_the_timeout():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = cronce.Client(f"mongodb://user:hunter2@127.0.0.1:{closed.getsockname()[1]}", timeout=0.5)
        with client, pytest.raises(cronce.DatabaseError, match="cannot reach MongoDB") as raised:
            client.status()
    assert "hunter2" not in str(raised.value)
