"""What MongoDB has to read, which must not grow with what it holds."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from cronce import Client
from cronce.model.listing import Filter
from cronce.model.run import RunState
from cronce.model.task import OpenItems
from cronce.model.task_transitions import RequestCancel
from cronce.model.trail import Actor, Via
from cronce.operations import scheduling, submit, tasks
from cronce.store.database import Store
from tests.cluster.task_jobs import obedient
from tests.support.waiting import wait_for


def profiled(cluster, ask):
    """The answer, and the requests that it took."""

    async def run():
        store = Store(cluster.uri, timeout=60)
        await store.prepare()
        cluster.db.system.profile.drop()
        cluster.db.command("profile", 2)
        try:
            return await ask(store)
        finally:
            cluster.db.command("profile", 0)
            await store.close()

    return asyncio.run(run()), list(cluster.db.system.profile.find({"command.profile": None}))


def examined(requests):
    return sum(max(each.get("docsExamined", 0), each.get("keysExamined", 0)) for each in requests)


def test_looking_for_due_slots_reads_only_the_due(cluster):
    rare = {f"rare-{number}": {"command": "true", "schedule": "0 0 29 2 *"} for number in range(200)}
    cluster.write(rare | {"often": {"command": "true", "every": "1m"}})
    cluster.start("a").stop()
    soon = datetime.now(UTC) + timedelta(minutes=2)
    for ask in (lambda store: store.locks.due(soon), lambda store: store.locks.heads(None, due_by=soon)):
        found, requests = profiled(cluster, ask)
        assert [lock.job for lock in found] == ["often"]
        assert 0 < examined(requests) < 5


@pytest.mark.parametrize("job", [None, "job"])
def test_history_by_state_does_not_read_past_the_successes(cluster, job):
    cluster.write({"job": {"command": "true", "every": "1s"}})
    node = cluster.start("a")
    (model, *_) = wait_for(lambda: cluster.runs(state="succeeded"))
    node.stop()
    cluster.db.runs.delete_many({})
    rare = [state for state in RunState if state is not RunState.SUCCEEDED]
    cluster.db.runs.insert_many(
        model
        | {"_id": f"run-{n}", "state": state, "recorded_at": model["recorded_at"] + timedelta(seconds=n)}
        for n, state in enumerate(rare + [RunState.SUCCEEDED] * 2000)
    )
    for states in (*([state] for state in rare), rare):
        found, requests = profiled(
            cluster, lambda store, s=states: store.history.read(Filter(job, states=tuple(s)), 20)
        )
        assert [run.state for run in found] == states[::-1]
        assert 0 < examined(requests) < 500


def test_the_depths_of_many_queues_take_as_many_requests_as_those_of_one(cluster):
    names = [f"queue-{number}" for number in range(30)]
    cluster.write(dict.fromkeys(names, obedient(cluster)))
    cluster.start("a").stop()
    counts = []
    with Client(cluster.uri) as client:
        for some in (names[:1], names):
            for name in some:
                client.enqueue(name)
            found, requests = profiled(cluster, tasks.queues)
            assert len(found) == len(some)
            counts.append(len(requests))
    assert counts[0] == counts[1]


def test_finding_the_next_schedules_and_messages_reads_only_those(cluster):
    cluster.allow_new_features()
    cluster.write({"job": obedient(cluster), "other": obedient(cluster)})
    cluster.start("a").stop()
    with Client(cluster.uri) as client:
        for job in ("job", "other"):
            client.schedule_many(job, [{"key": f"{n}", "at": "2300-01-01T00:00Z"} for n in range(500)])
        client.schedule("job", "due", at="2020-01-01T00:00Z")
        client.enqueue_many("job", range(500), priority=-1)
        client.enqueue_many("job", range(500), priority=1, delay=3600)
        first = client.enqueue("job")
    now = datetime.now(UTC)
    asks = [
        (lambda store: store.app_schedules.first_due(), lambda heads: heads["job"].id == "job/due"),
        (lambda store: store.app_schedules.due("job", now, 500, None), lambda due: len(due) == 1),
        (lambda store: store.schedule_list.earliest("job", 1), lambda found: found[0].key == "due"),
        (lambda store: store.schedule_list.jobs_in_use(), lambda jobs: sorted(jobs) == ["job", "other"]),
        (lambda store: store.tasks.candidates("job", 1, now, in_detail=False), lambda t: t[0].id == first),
    ]
    for ask, is_right in asks:
        found, requests = profiled(cluster, ask)
        assert is_right(found)
        assert 0 < examined(requests) < 20


def test_telling_a_fan_outs_items_to_stop_reads_only_those_that_run(cluster):
    cluster.write({"wide": {"for_each": {"shards": 1000}, "command": "sleep 600", "max_parallel": 2}})
    node = cluster.start("a")
    with Client(cluster.uri) as client:
        client.trigger("wide")
    wait_for(lambda: cluster.db.tasks.count_documents({"kind": "item", "state": "ready"}) == 998)
    wait_for(lambda: cluster.db.tasks.count_documents({"kind": "item", "state": "running"}) == 2)
    node.kill()
    running = cluster.db.tasks.find_one({"kind": "item", "state": "running"})
    move = RequestCancel(OpenItems("wide", running["open_in"]), "enough")
    told, requests = profiled(cluster, lambda store: store.tasks.request_cancel(move))
    assert told == 2
    assert 0 < examined(requests) < 20


def test_a_change_takes_the_round_trips_that_the_audit_s_page_states(cluster, monkeypatch):
    cluster.allow_new_features()
    cluster.write({"a": {"command": "true"}})
    cluster.start("a").stop()
    by, entry = Actor("ann", Via.CLIENT), {"key": "k", "at": "2300-01-01T00:00Z"}
    clock_reads, now = [], Store.now  # The profiler leaves out `hello`.
    monkeypatch.setattr(Store, "now", lambda store: clock_reads.append(store) or now(store))
    for ask, trips in (
        (lambda store: submit.trigger(store, "a", None, by), 6),
        (lambda store: scheduling.schedule(store, "a", [(None, entry)], by), 7),
        (lambda store: scheduling.unschedule(store, "a", "k", by), 5),
    ):
        clock_reads.clear()
        assert len(profiled(cluster, ask)[1]) + len(clock_reads) == trips
