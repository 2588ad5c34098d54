"""More slots than can start. Few places and jobs that take a while make that cheap to bring about."""

import time
from collections import Counter

import pytest

from tests.support.history import assert_promises_kept, backdate
from tests.support.waiting import wait_for

NAMES = [f"job-{number}" for number in range(150)]


def declare(cluster, seconds, names=NAMES, **keys):
    job = cluster.ledger.async_call(seconds=seconds) | {"every": "1s"} | keys
    cluster.write(dict.fromkeys(names, job), max_running_per_node=10, lease="10s")


def standings(client):
    return {node["state"] for node in client.nodes()}


def turns_had(cluster):
    counts = Counter(start.job for start in cluster.ledger.starts())
    return [counts[name] for name in NAMES]


@pytest.mark.parametrize("catchup", ["latest", pytest.param("none", marks=pytest.mark.slow)])
def test_all_jobs_take_turns_the_cluster_says_so_and_history_stays_whole(cluster, client, catchup):
    declare(cluster, 0.5, catchup=catchup)
    nodes = cluster.start_all("a", "b", flags=("--log-format", "json"))
    wait_for(lambda: standings(client) == {"overloaded"})
    assert "The cluster is overloaded" in client.why(NAMES[0])
    before = turns_had(cluster)

    def gained():
        return [now - then for now, then in zip(turns_had(cluster), before, strict=True)]

    wait_for(lambda: min(gained()) >= 2, 120, interval=0.2)
    assert max(gained()) <= min(gained()) + 2

    declare(cluster, 0.5, NAMES[:3], catchup=catchup)
    wait_for(lambda: standings(client) == {"active"})
    assert "overloaded" not in client.why(NAMES[0])
    for node in nodes:
        node.stop()
        assert node.events("overloaded") and node.events("keeping_up")
    assert_promises_kept(cluster, *NAMES)
    missed = cluster.runs(state="missed")
    assert 1.5 * len(missed) < sum(run["count"] for run in missed)


def test_a_node_that_dies_in_an_overload_loses_no_missed_slot(cluster, client):
    declare(cluster, 0.5)
    doomed = cluster.start("a")
    wait_for(lambda: cluster.db.job_locks.count_documents({"run.owes": True}) > 3, interval=0.01)
    doomed.kill()
    killed = time.time()
    declare(cluster, 0)
    survivor = cluster.start("b")
    wait_for(lambda: {s.job for s in cluster.ledger.starts() if s.time > killed} == set(NAMES), interval=0.2)
    survivor.stop()
    assert_promises_kept(cluster, *NAMES)


@pytest.mark.slow
def test_a_paused_job_stays_paused_and_a_trigger_is_served_in_an_overload(cluster, client):
    job = cluster.ledger.async_call(seconds=0.5)
    jobs = dict.fromkeys(NAMES, job | {"every": "1s"}) | {"by-hand": job}
    cluster.write(jobs, max_running_per_node=10, lease="10s")
    cluster.start("a")
    wait_for(lambda: standings(client) == {"overloaded"})
    client.pause(NAMES[0])
    version = cluster.lock(NAMES[0])["version"]
    assert client.wait(client.trigger("by-hand"), 30)["state"] == "succeeded"
    cluster.ledger.wait_for_more(NAMES[1], 2)
    wait_for(lambda: cluster.runs(NAMES[0], state="skipped"))
    assert cluster.lock(NAMES[0])["version"] == version


@pytest.mark.slow
def test_the_records_of_a_long_outage_do_not_grow_with_its_length(cluster):
    declare(cluster, 0)
    cluster.start("a").stop()
    for name in NAMES:
        backdate(cluster, name, 3000)
    node = cluster.start("a")
    wait_for(lambda: min(turns_had(cluster)) >= 2, interval=0.2)
    node.stop()
    assert_promises_kept(cluster, *NAMES)
    assert len(cluster.runs(state="missed")) < 10 * len(NAMES)


@pytest.mark.slow
def test_jobs_that_do_not_catch_up_have_their_turns_also_with_a_shared_lock(cluster, client):
    job = cluster.ledger.async_call(seconds=0.5) | {"every": "1s"}
    strict = job | {"catchup": "none", "lock": "shared"}
    cluster.write(dict.fromkeys(NAMES, job) | {"strict": strict}, max_running_per_node=24, lease="10s")
    cluster.start("a")
    wait_for(lambda: standings(client) == {"overloaded"})
    cluster.ledger.wait_for_more("strict", 3)


@pytest.mark.slow
def test_backlogs_that_are_being_caught_up_starve_no_other_job(cluster):
    job = cluster.ledger.async_call(seconds=0.5) | {"every": "10s", "catchup": "all"}
    tick = cluster.ledger.async_call() | {"every": "1s"}
    cluster.write(dict.fromkeys(NAMES, job) | {"tick": tick}, max_running_per_node=24)
    cluster.start("a").stop()
    for name in NAMES:
        backdate(cluster, name, 3000)
    cluster.start("a")
    wait_for(lambda: min(turns_had(cluster)) >= 1, interval=0.2)
    cluster.ledger.wait_for_more("tick", 3)
