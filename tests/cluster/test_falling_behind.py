"""One slow completion holds up no other, and no request is too large for its link."""

import asyncio
import os

import pytest

from tests.cluster.task_jobs import obedient, unfinished
from tests.support.waiting import wait_for

LARGEST_PAYLOAD = "x" * (256 * 1024 - 2)


async def loud_at_the_gate():
    while not os.path.exists("gate"):
        await asyncio.sleep(0.2)
    print("x" * 70_000)


def count_payloads(ctx, file):
    with open(file, "a") as counts:
        print(len(ctx.payload) if isinstance(ctx.payload, list) else 1, file=counts)


def many_items():
    return range(100_000)


def passed_over(cluster, job, since):
    return cluster.runs(job, state={"$in": ["missed", "skipped"]}, last_slot={"$gte": since})


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["held", "ready"])
def test_cancelling_a_huge_fan_out_costs_a_frequent_job_no_slot(cluster, client, stage):
    wide = {"for_each": {"call": f"{__name__}:many_items"}, "command": "sleep 600", "max_parallel": 2}
    tick = cluster.ledger.call() | {"every": 1}
    ticks = {"tick": tick, "tick-in-line": tick | {"lock": "db"}}
    cluster.write({"wide": wide} | ticks)
    cluster.start_all("a", "b")
    task = client.trigger("wide")
    enough = 60_000 if stage == "held" else 99_998
    wait_for(
        lambda: cluster.db.command("count", "tasks", query={"state": stage})["n"] >= enough, 240, interval=0.5
    )
    since = cluster.ledger.wait_for_more("tick")[0].slot
    client.cancel("wide")

    assert client.wait(task, 240)["state"] == "cancelled"
    wait_for(lambda: not cluster.db.tasks.find_one({"expires_at": None}), 120, interval=2)
    for name in ticks:
        cluster.ledger.wait_for_more(name, 2)
        assert passed_over(cluster, name, since) == []


@pytest.mark.parametrize(
    ("runs", "megabits"), [(100, 8), pytest.param(500, 40, marks=pytest.mark.slow)], ids=["100", "500"]
)
def test_loud_runs_that_end_together_are_stored_over_a_narrow_link(cluster, client, runs, megabits):
    """Their output takes the link longer than one request may last."""
    jobs = {f"loud-{n}": {"call": f"{__name__}:loud_at_the_gate"} for n in range(runs)}
    cluster.write(jobs | {"quiet": cluster.ledger.call()}, max_running_per_node=runs + 1)
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    for name in jobs:
        client.trigger(name)
    wait_for(lambda: cluster.db.runs.count_documents({}) == runs, 120)
    proxy.narrow(megabits * 1e6)
    (cluster.folder / "gate").touch()
    wait_for(lambda: cluster.db.runs.find_one({"state": "succeeded"}), 60)

    assert client.wait(client.trigger("quiet"), 60)["state"] == "succeeded"
    assert cluster.db.runs.find_one({"state": "running"}, ["_id"]), "it waited for all that was ahead of it"
    wait_for(lambda: not cluster.db.job_locks.find_one({"status": "running"}), 120)
    stored = cluster.db.runs.find({"job": {"$ne": "quiet"}})
    assert [(run["state"], run["output"]["length"]) for run in stored] == [("succeeded", 70_001)] * runs


@pytest.mark.parametrize(
    ("batch", "messages", "megabits"),
    [(100, 100, None), *(pytest.param(size, 30, 5, marks=pytest.mark.slow) for size in (100, 1))],
)
def test_the_largest_payloads_run_in_as_many_calls_as_it_takes(cluster, client, batch, messages, megabits):
    counts = cluster.folder / "counts"
    cluster.write(
        {"index": {"call": f"{__name__}:count_payloads", "args": {"file": str(counts)}, "batch": batch}}
    )
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    client.pause("index")
    client.enqueue_many("index", [LARGEST_PAYLOAD] * messages)
    if megabits:
        proxy.narrow(megabits * 1e6)
    client.resume("index")

    wait_for(lambda: not unfinished(cluster), 120)
    assert cluster.db.tasks.count_documents({"outcome": "succeeded"}) == messages
    sizes = [int(line) for line in counts.read_text().split()]
    assert sum(sizes) == messages
    assert (max(sizes) > 1) == (batch > 1)


def test_an_outcome_that_mongodb_refuses_holds_up_no_other(cluster, client):
    cluster.write({"cursed": obedient(cluster), "plain": obedient(cluster)})
    cluster.start("a")
    cluster.db.command("collMod", "runs", validator={"$or": [{"job": "plain"}, {"state": "running"}]})
    cursed = client.enqueue_many("cursed", [{"until": "gate"}] * 40)
    plain = client.enqueue_many("plain", [{"until": "gate"}] * 20)
    cluster.ledger.wait_for_starts("plain", 20)
    cluster.ledger.wait_for_starts("cursed", 40)
    (cluster.folder / "gate").touch()
    assert {client.wait(task, 30)["state"] for task in plain} == {"succeeded"}

    cluster.db.command("collMod", "runs", validator={})
    assert {client.wait(task, 30)["state"] for task in cursed} == {"succeeded"}
    assert len(cluster.ledger.starts("cursed")) == 40


def test_a_run_that_cannot_be_written_off_keeps_no_other_locked(cluster, client):
    names = ("cursed", "plain")
    cluster.write({name: {"command": cluster.ledger.held()} for name in names})
    dying = cluster.start("a")
    tasks = [client.trigger(name) for name in names]
    wait_for(lambda: len(cluster.runs(state="running")) == 2)
    cluster.start("b")
    cluster.db.command("collMod", "runs", validator={"job": "plain"})
    dying.kill()
    assert client.wait(tasks[1], 30)["state"] == "lost"
    cluster.db.command("collMod", "runs", validator={})
    assert client.wait(tasks[0], 30)["state"] == "lost"


def test_a_command_gets_the_largest_batches_on_its_standard_input(cluster, client):
    cluster.write({"index": {"command": "grep -o '\"x' | wc -l >> counts", "batch": 100}})
    cluster.start("a")
    client.pause("index")
    client.enqueue_many("index", ["x" + "y" * (len(LARGEST_PAYLOAD) - 1)] * 100)
    client.resume("index")
    wait_for(lambda: not unfinished(cluster), 120)
    assert sorted(map(int, (cluster.folder / "counts").read_text().split())) == [4] + [16] * 6


@pytest.mark.slow
def test_many_runs_are_recovered_over_a_link_too_narrow_for_all_at_once(cluster, client):
    cluster.write({"job": obedient(cluster, on_lost="record")}, max_running_per_node=600)
    dying = cluster.start("a")
    client.enqueue_many("job", [{"until": "never"}] * 600)
    cluster.ledger.wait_for_starts("job", 600)
    proxy = cluster.proxy()
    cluster.start("b", proxy=proxy)
    proxy.narrow(300_000)
    dying.kill()
    wait_for(lambda: not unfinished(cluster), 150, interval=0.5)
    assert len(cluster.runs(state="lost")) == 600
