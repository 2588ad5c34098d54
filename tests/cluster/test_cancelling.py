"""Cancelling a run by its id stops its attempts to come, and never a later run."""

from datetime import timedelta

import pytest

from cronce.model.trail import Actor, Via
from cronce.operations import control
from tests.cluster.task_jobs import obedient
from tests.support import wait_for
from tests.support.operating import operate

GATED = {"fail": 9, "until": "gate{attempt}"}
WAYS = {
    "under the lock": ("trigger", {}),
    "beside others": ("trigger", {"overlap": "allow"}),
    "a message": ("enqueue", {}),
    "a message under the lock": ("enqueue", {"lock": "shared"}),
}


def begin(cluster, client, way, **keys):
    verb, more = WAYS[way]
    cluster.allow_new_features()
    cluster.write({"job": obedient(cluster, **more, **keys)})
    cluster.start("a")
    task_id = getattr(client, verb)("job", GATED)
    wait_for(cluster.ledger.starts)
    return task_id


def let_fail(cluster, *attempts):
    for attempt in attempts:
        (cluster.folder / f"gate{attempt}").touch()


def has_started(cluster, count):
    wait_for(lambda: len(cluster.ledger.starts()) == count)


def asked_to_stop(cluster):
    return [
        *cluster.db.tasks.find({"cancel": {"$ne": None}}),
        *filter(None, [cluster.lock("job").get("cancel")]),
    ]


def cancel_after(cluster, run_id, meanwhile):
    """`meanwhile` happens once the cancel has read all that it decides by, and before it writes."""

    async def cancel(store):
        attempts, to_do = store.runs.attempts, [meanwhile]

        async def read_and_wait(work):
            history = await attempts(work)
            while to_do:
                to_do.pop()()
            return history

        store.runs.attempts = read_and_wait
        count = await control.cancel(store, run_id, Actor("test", Via.CLI))
        assert not to_do
        return count

    return operate(cluster, cancel)


@pytest.mark.parametrize("way", WAYS)
def test_a_retry_by_hand_is_another_run_and_its_own_retries_are_not(cluster, client, way):
    task_id = begin(cluster, client, way, retries=1, retry_delay="1ms")

    def end_and_retry():
        let_fail(cluster, 1, 2)
        run_id = client.wait(task_id, 60)["run_id"]
        wait_for(lambda: cluster.lock("job")["status"] == "idle")
        again.append(client.retry(run_id))
        has_started(cluster, 3)

    again = []
    assert cancel_after(cluster, f"{task_id}.1", end_and_retry) == 0
    let_fail(cluster, 3)
    has_started(cluster, 4)
    assert [client.cancel(f"{task_id}.{number}") for number in (1, 2, 5)] == [0, 0, 0]
    assert not asked_to_stop(cluster)
    assert client.cancel(f"{task_id}.3") == 1
    assert client.wait(again[0], 60)["state"] == "cancelled"


@pytest.mark.parametrize("way", ["under the lock", "beside others", "a message"])
def test_an_attempt_that_fails_as_it_is_cancelled_is_not_retried(cluster, client, way):
    task_id = begin(cluster, client, way, retries=1, retry_delay="1h")

    def fail():
        let_fail(cluster, 1)
        wait_for(lambda: cluster.lock("job")["last_state"] or cluster.db.tasks.find_one({"failures": 1}))

    assert cancel_after(cluster, f"{task_id}.1", fail) == 1
    assert client.wait(task_id, 60)["state"] == "cancelled"


def test_the_next_slot_is_spared_and_a_run_needs_no_record_to_be_cancelled(cluster, client):
    cluster.write({"job": {"every": 1, "command": "until rm gate 2>/dev/null; do sleep 0.05; done"}})
    cluster.start("a")
    first = wait_for(lambda: cluster.runs(state="running"))[0]["_id"]

    def begin_the_next():
        (cluster.folder / "gate").touch()
        wait_for(lambda: cluster.runs(state="running", _id={"$ne": first}))

    assert cancel_after(cluster, first, begin_the_next) == 0
    assert not asked_to_stop(cluster)
    second = cluster.db.runs.find_one_and_delete({"state": "running"})["_id"]
    assert client.cancel(second) == 1
    wait_for(lambda: cluster.runs(_id=second, state="cancelled"))


def test_a_run_that_takes_the_lock_at_the_time_of_a_reopened_reservation_is_spared(cluster, client):
    cluster.write({"job": {"every": "1d", "command": "true"}})
    cluster.start("a").stop()
    slot = cluster.lock("job")["next_slot"]
    held = {"status": "running", "lease": "gone", "locked_at": slot, "claimed_at": slot, "token": "token"}
    reserved = held | {"slot": slot, "run": {"kind": "slot", "attempt": 1, "reserved": "token"}}
    trigger = {"slot": slot - timedelta(seconds=1), "run": {"kind": "trigger", "attempt": 1, "task": "other"}}

    def store(fields):
        cluster.db.job_locks.update_one({"_id": "job"}, {"$set": fields})

    store(reserved)
    run_id = client.status()[0]["run_id"]
    assert cancel_after(cluster, run_id, lambda: store(trigger)) == 0
    assert not asked_to_stop(cluster)
    store(reserved)
    assert client.cancel(run_id) == 1


@pytest.mark.parametrize("way", ["a message", "a message under the lock"])
def test_a_run_of_a_message_that_is_set_aside_gives_it_up(cluster, client, way):
    task_id = begin(cluster, client, way, retries=1, retry_delay="1ms")
    let_fail(cluster, 1, 2)
    client.wait(task_id, 60)
    let_fail(cluster, 3, 4)
    client.wait(client.retry(task_id), 60)
    assert [client.cancel(f"{task_id}.{attempt}") for attempt in (1, 2, 5, 3, 4)] == [0, 0, 0, 1, 0]
    assert client.tasks("job") == []
