"""An edit never changes a run that is under way, nor leaves one in the way of other jobs."""

import pytest

from cronce.model.edits import GAINED_FOR_EACH, LOST_FOR_EACH
from tests.cluster.task_jobs import obedient
from tests.support.points import Point
from tests.support.waiting import wait_for


def edit(cluster, jobs, job, **settings):
    before = cluster.lock(job)["definition"]
    cluster.write(jobs, **settings)
    wait_for(lambda: cluster.lock(job)["definition"] != before)


@pytest.mark.parametrize("source", ["for_each", "each"])
def test_items_that_wait_are_cancelled_when_their_job_loses_for_each(cluster, client, source):
    items = [{"until": "gate"}] * 5
    cluster.write({"wide": obedient(cluster, for_each=items, max_parallel=1)})
    cluster.start("a")
    task = client.trigger("wide") if source == "for_each" else client.enqueue_each("wide", items)
    cluster.ledger.wait_for_starts("wide")
    edit(cluster, {"wide": obedient(cluster)}, "wide")
    wait_for(lambda: cluster.db.tasks.count_documents({"outcome": "cancelled"}) == 4)
    (cluster.folder / "gate").touch()

    run = client.wait(task, 60)
    assert (run["state"], run["reason"]) == ("cancelled", LOST_FOR_EACH)
    assert [item["state"] for item in cluster.runs("wide", is_item=True)] == ["succeeded"]
    again = client.wait(client.retry(run["run_id"]), 60)
    assert (again["state"], again["reason"]) == ("cancelled", LOST_FOR_EACH)
    assert len(cluster.ledger.starts("wide")) == 1
    assert client.wait(client.enqueue_each("wide", [1, 2]), 60)["state"] == "succeeded"


def test_a_retry_that_waits_is_cancelled_when_its_job_gains_for_each(cluster, client):
    failing = {"command": cluster.ledger.command("false"), "retries": 100, "retry_delay": "500ms"}
    failing |= {"retry_backoff": 1}
    cluster.write({"locked": failing, "queued": failing})
    cluster.start("a")
    tasks = [client.trigger("locked"), client.enqueue("queued")]
    for job in ("locked", "queued"):
        cluster.ledger.wait_for_starts(job)
    wide = {"command": cluster.ledger.command("touch per-item"), "for_each": [1, 2]}
    cluster.write({"locked": wide, "queued": wide})

    runs = [client.wait(task, 60) for task in tasks]
    assert [(run["state"], run["reason"]) for run in runs] == [("cancelled", GAINED_FOR_EACH)] * 2
    assert not (cluster.folder / "per-item").exists()


@pytest.mark.parametrize(
    "how", ["pause", *(pytest.param(how, marks=pytest.mark.slow) for how in ("remove", "disable"))]
)
def test_a_fan_out_that_cannot_go_on_lends_its_shared_lock_and_finishes_later(cluster, client, how):
    wide = obedient(cluster, for_each=[{"until": "gate"}] * 6, max_parallel=2, lock="db")
    other = {"other": obedient(cluster, lock="db")}
    cluster.write({"wide": wide} | other, lease="10s")
    nodes = cluster.start_all("a", "b")
    fan_out = client.trigger("wide")
    cluster.ledger.wait_for_starts("wide", 2)
    next_in_line = client.trigger("other", {"until": "other gate"})
    if how == "pause":
        client.pause("wide")
    else:
        cluster.write(other | ({"wide": wide | {"enabled": False}} if how == "disable" else {}), lease="10s")
        wait_for(lambda: all("reloaded" in node.log() for node in nodes))
    (cluster.folder / "gate").touch()
    cluster.ledger.wait_for_starts("other")

    client.resume("wide")
    cluster.write({"wide": wide} | other, lease="10s")
    wait_for(lambda: cluster.lock("wide")["spec"].get("enabled", True))
    assert cluster.db.tasks.count_documents({"state": "held"}) == 4
    assert "gave up its shared lock" in " ".join(cluster.cli("why", "wide").stdout.split())
    (cluster.folder / "other gate").touch()
    assert [client.wait(task, 60)["state"] for task in (next_in_line, fan_out)] == ["succeeded"] * 2
    (between,), items = cluster.ledger.spans("other"), cluster.ledger.spans("wide")
    assert [item.ended < between.time for item in items] == [True] * 2 + [False] * 4
    assert [item.time > between.ended for item in items] == [False] * 2 + [True] * 4


def test_a_disabled_job_that_is_in_line_holds_up_nobody(cluster, client):
    jobs = {name: obedient(cluster, lock="db") for name in ("first", "second", "third")}
    cluster.write(jobs)
    cluster.start("a")
    client.trigger("first", {"until": "gate"})
    cluster.ledger.wait_for_starts("first")
    client.trigger("second")
    wait_for(lambda: cluster.lock("second")["status"] == "waiting")
    edit(cluster, jobs | {"second": jobs["second"] | {"enabled": False}}, "second")
    third = client.trigger("third")
    (cluster.folder / "gate").touch()
    assert client.wait(third, 30)["state"] == "succeeded"


@pytest.mark.parametrize(("before", "after"), [(0, 1), pytest.param(1, 0, marks=pytest.mark.slow)])
def test_a_stored_outcome_leads_to_what_was_decided_with_it(cluster, client, before, after):
    def jobs(retries):
        work = {"command": cluster.ledger.command("false"), "retries": retries, "retry_delay": "100ms"}
        return {"work": work, "cleanup": obedient(cluster, after="work", when="failure")}

    cluster.write(jobs(before))
    proxy = cluster.proxy()
    old = cluster.start("old", proxy=proxy)
    proxy.delay_requests(Point.RELEASE)
    client.pause("cleanup")
    client.trigger("work")
    wait_for(lambda: cluster.runs("work", state="failed"))
    wait_for(lambda: before or cluster.db.tasks.find_one({"kind": "follower"}))
    cluster.start("new", config=cluster.write_config({"jobs": jobs(after)}, "new.yaml"))
    assert cluster.lock("work")["lease"] == old.lease()["_id"]
    cluster.db.job_locks.update_one({"_id": "work"}, {"$unset": {"former": ""}})  # As release 1 edits.
    old.kill()

    wait_for(lambda: cluster.lock("work")["status"] == "idle", 60)
    assert len(cluster.ledger.starts("work")) == 1 + before
    assert cluster.db.tasks.count_documents({"kind": "follower"}) == 1


def test_a_run_that_is_lost_after_an_edit_keeps_its_on_lost(cluster, client):
    held = {"command": cluster.ledger.held()}
    cluster.write({"locked": held, "queued": held | {"on_lost": "record"}})
    node = cluster.start("a")
    tasks = [client.trigger("locked"), client.enqueue("queued")]
    for job in ("locked", "queued"):
        cluster.ledger.wait_for_starts(job)
    edit(cluster, {name: {"command": "true", "on_lost": "rerun"} for name in ("locked", "queued")}, "queued")
    cluster.start("b")
    node.kill()
    assert [client.wait(task, 60)["state"] for task in tasks] == ["lost", "lost"]
