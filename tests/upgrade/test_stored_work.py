"""Today's nodes open a database that a release left in the middle of its work, and finish it."""

import pytest

from cronce import Client
from tests.support.history import assert_promises_kept
from tests.support.waiting import wait_for
from tests.upgrade import recordings
from tests.upgrade.releases import RELEASES

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=str)


def calls(cluster, job):
    """What the job has been given since the upgrade, in order, and as which attempt."""
    return [(start.item or start.payload, start.attempt) for start in cluster.ledger.starts(job)]


def unfinished(cluster):
    tasks = cluster.db.tasks.find({"state": {"$ne": "done"}})
    return sorted((task["job"], task["state"], task.get("item") or task.get("payload")) for task in tasks)


def states(cluster, job, **filter):
    return [run["state"] for run in cluster.runs(job, **filter)]


@pytest.fixture
def webhook(cluster, release):
    with recordings.set_up(cluster, release, cluster.ledger.command()) as webhook:
        recordings.load_database(cluster, release)
        yield webhook


@pytest.fixture
def client(cluster):
    with Client(cluster.uri) as client:
        yield client


def test_its_unfinished_work_is_finished(cluster, webhook, client):
    ledger = cluster.ledger
    ended = list(cluster.db.runs.find({"state": {"$ne": "running"}, "attempt": {"$gt": 0}}))
    definitions = {lock["_id"]: lock["seen"] for lock in cluster.db.job_locks.find()}
    retried_slot, last_tick = cluster.lock("retried")["slot"], cluster.lock("tick")["version"]
    (fan_out,) = cluster.runs("statements", kind="trigger")

    cluster.start_all("a", "b")
    left_alone = [
        ("mail", "ready", '"in a week"'),
        ("paused", "pending", '"held back"'),
        ("poison", "set_aside", '"unreadable"'),
        ("statements", "set_aside", '"b"'),
    ]

    def all_is_done():
        assert unfinished(cluster) == left_alone
        return ledger.ends("summary") and ledger.ends("tick") and ledger.ends("retried", attempt=2)

    wait_for(all_is_done, 60)

    assert [(start.slot, start.fence) for start in ledger.starts("retried", attempt=2)] == [(retried_slot, 2)]
    assert ledger.starts("tick")[0].fence == last_tick + 1
    assert sorted(calls(cluster, "mail")) == [("bounced", 2), ("in an hour", 1)]
    orders = calls(cluster, "orders")
    assert [call for call in orders if call[0][0] == "7"] == [("7 paid", 2), ("7 packed", 1), ("7 sent", 1)]
    assert [call for call in orders if call[0][0] == "8"] == [("8 placed", 1), ("8 paid", 1)]
    assert sorted(calls(cluster, "statements")) == [("c", 2), ("d", 1), ("e", 1)]
    assert {start.payload for start in ledger.starts("statements")} == {"March"}
    assert sorted(calls(cluster, "lines")) == [("x", 1), ("y", 1)]
    (summary,) = ledger.starts("summary")
    assert summary.time > max(end.time for end in ledger.ends("statements"))
    told = {"run_id": fan_out["run_id"], "job": "statements", "state": "failed", "payload": "March"}
    told |= {"counts": {"total": 5, "succeeded": 4, "failed": 1}, "failed_items": ["b"]}
    assert {key: summary.parent[key] for key in told} == told
    # The lost run held the lock for which the other waited.
    assert (states(cluster, "dump"), states(cluster, "vacuum")) == (["lost"], ["succeeded"])
    assert sorted(run["job"] for run in cluster.runs(state="lost")) == ["dump", "orders", "statements"]
    assert [start for job in ("paused", "poison", "dump", "report") for start in ledger.starts(job)] == []

    wait_for(lambda: cluster.db.alerts.count_documents({"next_try_at": {"$exists": True}}) == 0)
    assert webhook.titles("alerts") == ["report failed"]
    assert webhook.received["alerts"][0]["message"].endswith("report, before the upgrade")

    # What it left alone is still within reach, and keys and groups go on from where they were.
    known = {task["key"]: task["_id"] for task in cluster.db.tasks.find({"key": {"$exists": True}})}
    assert client.enqueue_many("mail", [1, 2], keys=["welcome", "reminder"]) == [
        known["welcome"],
        known["reminder"],
    ]
    client.resume("paused")
    asked = [*client.retry_set_aside("poison"), client.retry(fan_out["run_id"]), client.trigger("report")]
    asked.append(client.enqueue("orders", "7 returned", group="7"))
    assert [client.wait(task, 60)["state"] for task in asked] == ["succeeded"] * 4
    wait_for(lambda: unfinished(cluster) == left_alone[:1] and len(webhook.titles("alerts")) > 1, 60)
    assert calls(cluster, "poison") == [("unreadable", 2)]
    assert calls(cluster, "statements")[3:] == [("b", 1)]
    assert calls(cluster, "paused").count(("held back", 1)) == 1
    assert len(calls(cluster, "mail")) == 2
    assert webhook.titles("alerts") == ["report failed", "report has recovered"]

    assert [node.stop() for node in cluster.nodes] == [0, 0]
    assert_promises_kept(cluster, "tick", "retried", every=recordings.EVERY)
    assert [cluster.db.runs.find_one(run["_id"]) for run in ended] == ended
    assert {lock["_id"]: lock["seen"] for lock in cluster.db.job_locks.find()} == definitions
    assert "Traceback" not in cluster.logs(10_000)


def test_its_state_and_history_can_be_read_before_any_node_has_joined(cluster, webhook, client):
    status = {job["job"]: job for job in client.status()}
    assert {name: job["condition"] for name, job in status.items() if job["condition"] != "ok"} == {
        "report": "failing",
        "poison": "failing",
        "dump": "running",
        "retried": "waiting",
        "statements": "waiting",
        "vacuum": "waiting",
        "paused": "paused",
    }
    assert status["statements"]["progress"] == {"total": 5, "done": 2, "failed": 1}
    assert {run["run_id"] for run in client.history(limit=1000)} == set(cluster.db.runs.distinct("_id"))
    assert [(run["state"], run["exit_code"]) for run in client.history("mail")] == [
        ("failed", 3),
        ("succeeded", 0),
    ]
    assert client.logs("report") == "report, before the upgrade\n"
    assert [(task["payload"], task["reason"]) for task in client.tasks("poison")] == [
        ("unreadable", "exit code 3")
    ]
