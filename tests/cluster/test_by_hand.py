"""`trigger`, `backfill` and `retry`, which wait for the job's lock."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from cronce.errors import CronceError, UsageError
from cronce.operations.connection import Connection
from cronce.operations.tasks import Stage, queues
from tests.cluster.task_jobs import obedient, unfinished
from tests.support.waiting import wait_for

YEARLY = "0 0 1 1 *"


def new_year(year):
    return datetime(year, 1, 1, tzinfo=UTC)


def test_trigger_with_wait_shows_the_output_and_exits_as_the_run_did(cluster):
    cluster.write({"job": {"command": 'echo "got $CRONCE_PAYLOAD"; exit "$CRONCE_PAYLOAD"'}})
    cluster.start("a")
    good = cluster.cli("trigger", "job", "--payload", "0", "--wait")
    assert good.stdout.startswith("got 0\n")
    assert good.stdout.endswith("succeeded\n")
    bad = cluster.cli("trigger", "job", "--payload", "3", "--wait", check=False)
    assert (bad.returncode, "failed: exit code 3" in bad.stdout) == (1, True)


def test_trigger_backfill_and_retry_wait_for_a_running_slot(cluster, client):
    cluster.write({"job": {"every": "1s", **cluster.ledger.async_call(until="gate", seconds=0.1)}})
    cluster.start_all("a", "b")
    (slot,) = wait_for(cluster.ledger.starts)
    skipped = wait_for(lambda: cluster.runs(state="skipped"))[0]["slot"]
    ids = [client.trigger("job"), *client.backfill("job", skipped, skipped)]
    with pytest.raises(CronceError, match="still running"):
        client.retry(wait_for(lambda: cluster.runs(state="running"))[0]["run_id"])
    assert [task["state"] for task in client.tasks()] == ["waiting", "waiting"]
    (cluster.folder / "gate").touch()
    runs = [client.wait(task_id, 60) for task_id in ids]
    runs.append(client.wait(client.retry(slot.run_id), 60))

    assert [(run["kind"], run["state"]) for run in runs] == [
        (kind, "succeeded") for kind in ("trigger", "backfill", "retry")
    ]
    assert [(run["slot"], run["attempt"]) for run in runs[1:]] == [(skipped, 1), (slot.slot, 2)]
    assert cluster.ledger.overlaps() == []
    fences = [start.fence for start in cluster.ledger.starts()]
    assert fences == sorted(set(fences))


def test_many_triggers_run_once_each_in_order_and_wait_while_the_job_is_paused(cluster, client):
    cluster.write({"job": obedient(cluster), "other": obedient(cluster)})
    cluster.start_all("a", "b")
    client.pause("job")
    for n in range(12):
        client.trigger("job", n)
    client.wait(client.trigger("other"), 60)
    assert cluster.ledger.starts("job") == []
    client.resume("job")
    wait_for(lambda: not unfinished(cluster), 60)

    starts = cluster.ledger.starts("job")
    assert [start.payload for start in starts] == list(range(12))
    assert {start.node for start in starts} == {"a", "b"}


def test_a_trigger_that_holds_the_lock_counts_as_running_and_not_as_waiting(cluster, client):
    async def backlog():
        connection = Connection(cluster.uri, 15)
        (queue,) = await connection.call(queues)
        await connection.close()
        return queue.depths[Stage.RUNNING], queue.depths[Stage.WAITING], queue.oldest_ready_at

    cluster.write({"job": obedient(cluster)})
    cluster.start("a")
    client.trigger("job", {"until": "never"})
    wait_for(cluster.ledger.starts)
    assert asyncio.run(backlog()) == (1, 0, None)
    client.trigger("job")
    (second,) = client.tasks(state="waiting")
    assert asyncio.run(backlog()) == (1, 1, second["ready_at"])


def test_backfill_runs_past_slots_oldest_first_as_numbered_attempts(cluster, client):
    cluster.write({"job": obedient(cluster, schedule=YEARLY)})
    cluster.start("a")
    next_slot = cluster.lock("job")["next_slot"]
    result = cluster.cli("backfill", "job", "--from", "2001-01-01", "--to", "2020-01-01", "--wait")
    assert "20 of 20 succeeded" in result.stdout
    client.wait(*client.backfill("job", new_year(2005), new_year(2005) + timedelta(days=9)), 60)

    ran = [(start.slot, start.attempt) for start in cluster.ledger.starts()]
    assert ran == [*((new_year(year), 1) for year in range(2001, 2021)), (new_year(2005), 2)]
    assert cluster.lock("job")["next_slot"] == next_slot


def test_retry_repeats_a_run_with_its_payload_and_asking_twice_runs_it_once(cluster, client):
    cluster.write({"job": obedient(cluster)})
    cluster.start("a")
    failed = client.wait(client.trigger("job", {"fail": 1}), 60)
    client.pause("job")
    assert client.cancel(client.retry(failed["run_id"])) == 1
    (task_id,) = {client.retry(failed["run_id"]) for _ in range(2)}
    client.resume("job")
    run = client.wait(task_id, 60)

    assert (failed["state"], run["state"], run["slot"]) == ("failed", "succeeded", failed["slot"])
    assert [(start.payload, start.attempt) for start in cluster.ledger.starts()] == [
        ({"fail": 1}, 1),
        ({"fail": 1}, 2),
    ]


@pytest.mark.parametrize(("on_lost", "states"), [("record", ["lost"]), ("rerun", ["lost", "succeeded"])])
def test_a_trigger_whose_node_dies_follows_on_lost(cluster, client, on_lost, states):
    cluster.write({"job": obedient(cluster, on_lost=on_lost)}, lease="5s")
    doomed = cluster.start("a")
    task_id = client.trigger("job", {"until": "gate-{attempt}"})
    (cluster.folder / "gate-2").touch()
    wait_for(cluster.ledger.starts)
    doomed.kill()
    cluster.start("b")
    assert client.wait(task_id, 60)["state"] == states[-1]
    assert [run["state"] for run in cluster.runs()] == states


def test_what_cannot_be_done_by_hand_says_why(cluster, client):
    schedules = {"yearly": {"schedule": YEARLY}, "often": {"every": "1s"}, "manual": {}}
    cluster.write({name: {"command": "true", **keys} for name, keys in schedules.items()})
    cluster.start("a").stop()
    for job, first, last, message in [
        ("manual", 2001, 2002, "has no schedule"),
        ("yearly", 2002, 2001, "swap them"),
        ("yearly", 2300, 2301, "has no past slot"),
        ("often", 2001, 2002, "over 10,000 slots; end it at 2001-01-01T02:46:39Z"),
    ]:
        with pytest.raises(UsageError, match=message):
            client.backfill(job, new_year(first), new_year(last))
    with pytest.raises(CronceError, match="there is no job 'absent'"):
        client.trigger("absent")
    with pytest.raises(CronceError, match="there is no run 'absent'"):
        client.retry("absent")
    assert cluster.db.tasks.count_documents({}) == 0

    task_id = client.trigger("manual")
    with pytest.raises(CronceError, match="still queued"):
        client.retry(task_id)
    with pytest.raises(CronceError, match=r"has not ended after 0\.1s"):
        client.wait(task_id, 0.1)


def test_the_slot_that_overlap_keeps_runs_between_the_runs_of_a_backfill(cluster):
    keys = {"every": 2, "overlap": "wait", "catchup": "none"}
    # Old slots take longer than the interval, and new ones no time.
    cluster.write(
        {"daily": {"command": cluster.ledger.command("case $CRONCE_SLOT in 2020*) sleep 2.2; esac")} | keys}
    )
    cluster.start_all("a", "b")
    cluster.cli(
        "backfill", "daily", "--from", "2020-01-01T00:00:00Z", "--to", "2020-01-01T00:00:04Z", "--wait"
    )
    cluster.ledger.wait_for_more("daily")

    order = "".join("old " if start.slot.year == 2020 else "new " for start in cluster.ledger.starts("daily"))
    assert order.count("old new") == 3
    assert cluster.runs("daily", state="missed", slot={"$gt": cluster.runs("daily")[0]["started_at"]}) == []
