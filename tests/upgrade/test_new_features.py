"""Jobs that release 1 would mishandle are held back while one of its nodes is live."""

from datetime import UTC, datetime, timedelta

import pytest

from cronce import Client, UsageError
from tests.cluster.step_jobs import diamond, fates, settle, step
from tests.support.waiting import wait_for
from tests.upgrade.releases import RELEASES


def novelties(cluster):
    return diamond(cluster) | {
        "tidy": step(cluster, each_node=True),
        "poll": step(cluster, overlap="allow"),
        "payday": step(cluster, every="2w", starting="2020-01-03 09:00"),
        "vendor": step(cluster, rate_limit="5/s"),
    }


def version(cluster):
    return cluster.db.meta.find_one({"_id": "schema"})["version"]


def assert_held_back(cluster, node):
    refusal = wait_for(lambda: node.lease()["config_error"])
    assert "job 'join' (and 4 more jobs) is held back" in refusal
    assert "first upgrade or stop old (" in refusal
    assert refusal in node.log()
    with Client(cluster.uri) as client:
        for call in (
            lambda: client.schedule("root", "key", every=1),
            lambda: client.enqueue("root", priority=1),
        ):
            with pytest.raises(UsageError, match=r"first upgrade or stop old \("):
                call()
        assert client.schedules() == client.tasks() == []
    assert (version(cluster), set(cluster.db.job_locks.distinct("_id"))) == (1, {"root", "left", "right"})


def assert_in_use(cluster, node):
    wait_for(lambda: cluster.lock("join") and not node.lease()["config_error"], 60)
    assert version(cluster) == 2
    with Client(cluster.uri) as client:
        client.trigger("root")
    settle(cluster)
    assert fates(cluster, "join") == ["succeeded"]
    with Client(cluster.uri) as client:
        client.schedule("vendor", "key", at=datetime.now(UTC))
        wait_for(lambda: cluster.runs("vendor", key="key", state="succeeded"))


def test_they_wait_for_the_last_old_lease_and_the_other_jobs_do_not(cluster):
    cluster.write(novelties(cluster))
    now = datetime.now(UTC)
    times = {"started_at": now, "renewed_at": now, "expires_at": now + timedelta(minutes=10)}
    identity = {"name": "old", "host": "db1", "pid": 1, "tags": [], "version": "0.1.0", "tzdata": "1"}
    cluster.db.nodes.insert_one({"_id": "old", "schema_version": 1, "draining": False} | identity | times)
    node = cluster.start("new")
    assert_held_back(cluster, node)
    cluster.db.nodes.delete_one({"_id": "old"})
    assert_in_use(cluster, node)


@pytest.mark.slow
def test_beside_a_node_of_release_1(cluster):
    """That runs the followers of a parent with a result, and is shut out once it has gone."""
    root = {"command": 'echo 7 > "$CRONCE_RESULT"', "run_on": "new"}
    plain = {"root": root} | {job: cluster.ledger.call() | {"after": "root"} for job in ("left", "right")}
    plain["left"]["run_on"] = "old"
    older = cluster.write_config({"jobs": plain}, "old.yaml")
    cluster.write(novelties(cluster) | plain)
    old = cluster.start("old", "--tag", "old", command=RELEASES[0].command(), config=older)
    node = cluster.start("new", "--tag", "new")
    assert_held_back(cluster, node)
    with Client(cluster.uri) as client:
        task = client.trigger("root")
        settle(cluster)
        assert [(run["node"], run["state"]) for run in cluster.runs("left")] == [("old", "succeeded")]
        assert client.pipeline(cluster.runs("left")[0]["_id"]) == client.pipeline(task)

    assert old.stop() == 0
    cluster.start("newer", "--tag", "old")
    assert_in_use(cluster, node)
    again = cluster.start("old", command=RELEASES[0].command(), config=older, wait=False)
    assert again.wait() == 1
    assert "upgrade Cronce" in again.log()
