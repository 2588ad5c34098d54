"""Many jobs, and many nodes."""

import math
import time
from datetime import timedelta

import pytest

from tests.support.history import assert_promises_kept
from tests.support.waiting import wait_for


def test_a_long_status_lists_each_job_once_with_those_that_need_attention_first(cluster, client):
    names = [f"job-{number:04}" for number in range(1100)]
    cluster.write({name: {"command": "false"} for name in names})
    cluster.start("a")
    client.wait(client.trigger(names[-1]), 60)
    wait_for(lambda: cluster.lock(names[-1]).get("failing_since"))
    heading, *rows = cluster.cli("status").stdout.splitlines()
    assert heading.lower().startswith("job")
    assert [row.split()[0] for row in rows] == [names[-1], *names[:-1]]


@pytest.mark.slow
def test_the_timer_takes_up_a_schedule_whose_first_slot_was_far_off(cluster):
    slot = time.gmtime(math.ceil(time.time()) + 70)
    schedule = f"{slot.tm_sec} {slot.tm_min} {slot.tm_hour} * * *"
    cluster.write({"job": cluster.ledger.async_call() | {"schedule": schedule}})
    cluster.start("a")
    # Only the timer looks at a lock before it is due.
    cluster.db.command("profile", 2, filter={"command.filter._id": {"$exists": True}, "op": "query"})
    (start,) = cluster.ledger.wait_for_starts("job", timeout=120)
    just_before = {"$gt": start.slot - timedelta(seconds=1), "$lt": start.slot}
    assert cluster.db.system.profile.find_one({"ns": f"{cluster.db.name}.job_locks", "ts": just_before})


@pytest.mark.slow
def test_among_many_nodes_slots_start_once_while_most_of_the_nodes_freeze(cluster):
    names, job = [f"job-{number}" for number in range(10)], cluster.ledger.async_call() | {"every": "2s"}
    cluster.write(dict.fromkeys(names, job), lease="10s")
    nodes = cluster.start_all(*"abcdefgh")
    wait_for(lambda: {start.node for start in cluster.ledger.starts()} == set("abcdefgh"))
    for node in nodes[2:]:
        node.freeze()
    before = {name: len(cluster.ledger.starts(name)) for name in names}
    for name in names:
        cluster.ledger.wait_for_starts(name, before[name] + 3)
    for node in nodes[2:]:
        node.thaw()
    for node in nodes:
        node.stop()
    assert_promises_kept(cluster, *names, every=2)
