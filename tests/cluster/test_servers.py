"""MongoDB itself: its arrangements, its outages and its elections."""

import time
from contextlib import ExitStack

import pytest
from pymongo.errors import PyMongoError

from cronce.store import schema
from tests.support import servers
from tests.support.cluster import Cluster, NodeProcess
from tests.support.history import assert_promises_kept
from tests.support.processes import is_alive
from tests.support.waiting import wait_for

LEASE = 5


@pytest.fixture
def cluster_on(request):
    """Makes a cluster with a server of its own, which the test may harm."""
    with ExitStack() as stack:

        def make(arrangement):
            cluster = stack.enter_context(Cluster(stack.enter_context(arrangement())))
            request.node.funcargs["cluster"] = cluster  # So that a failure shows its logs.
            return cluster

        yield make


@pytest.mark.parametrize("arrangement", [servers.standalone, servers.secured, servers.oldest])
def test_slots_bursts_retries_tasks_and_recovery_work_on(cluster_on, arrangement):
    cluster = cluster_on(arrangement)
    uri = cluster.server.add_user(cluster.db.name) if arrangement is servers.secured else cluster.uri
    burst = {f"burst-{n}": {"every": "2s", **cluster.ledger.async_call()} for n in range(40)}
    jobs = {
        "long": {"every": "1s", "command": cluster.ledger.held()},
        "retried": {
            "every": "1s",
            "retries": 1,
            "retry_delay": 0,
            **cluster.ledger.async_call(fail_attempts=1),
        },
    }
    on_demand = {
        "fans-out": {"for_each": [1, 2], "command": cluster.ledger.command()},
        "follows": {"after": "fans-out", "command": cluster.ledger.command()},
    }
    cluster.write(burst | jobs | on_demand)
    cluster.start_all("a", "b", uri=uri)
    cluster.cli("trigger", "fans-out", "--mongo-uri", uri)
    wait_for(lambda: cluster.runs("follows", state="succeeded"), 60)
    wait_for(lambda: cluster.runs("retried", attempt=2, state="succeeded"))
    wait_for(lambda: {start.node for start in cluster.ledger.starts("burst-0")} == {"a", "b"})
    assert {job["job"] for job in cluster.json("status", "--mongo-uri", uri)} == {*burst, *jobs, *on_demand}

    (first,) = cluster.ledger.starts("long")
    cluster.node(first.node).kill()
    # Well inside the lease, so the dead node's supervisor has reached this server too.
    assert cluster.ledger.wait_for_starts("long", 2, timeout=25)[1].node != first.node
    assert [run["run_id"] for run in cluster.runs("long", state="lost")] == [first.run_id]
    assert_promises_kept(cluster, *jobs)
    assert_promises_kept(cluster, *burst, every=2)
    assert servers.PASSWORD[:6] not in cluster.logs(10_000)
    assert "unexpected error" not in cluster.logs(10_000)


def test_a_node_waits_for_a_mongodb_that_is_unreachable_at_its_start_and_can_be_stopped_meanwhile(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}})
    proxy = cluster.proxy()
    proxy.cut()
    patient, stopped = (cluster.start(name, proxy=proxy, wait=False) for name in ("patient", "stopped"))
    wait_for(lambda: all("cannot reach MongoDB" in node.log() for node in (patient, stopped)), 60)
    assert stopped.stop() == 0
    proxy.heal()

    cluster.ledger.wait_for_starts("job", node="patient")
    assert "Traceback" not in cluster.logs()


def test_a_node_that_comes_back_to_a_newer_schema_refuses_it(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}}, lease=LEASE)
    node = cluster.start("a")
    cluster.db.meta.update_one({"_id": "schema"}, {"$set": {"version": schema.VERSION + 1}})
    cluster.db.nodes.delete_many({})

    assert node.wait() == 1
    assert f"schema version {schema.VERSION + 1}" in node.log()


def test_nodes_carry_on_in_a_database_that_was_emptied_under_them(cluster):
    cluster.write(
        {"job": {"every": "1s", "retries": 1, "retry_delay": 0, **cluster.ledger.call(fail=True)}},
        lease=LEASE,
    )
    node = cluster.start("a")
    indexes = {name: set(cluster.db[name].index_information()) for name in ("job_locks", "runs", "nodes")}
    lease = node.lease()
    cluster.server.client.drop_database(cluster.db.name)

    wait_for(lambda: node.rejoined(lease))
    assert {name: set(cluster.db[name].index_information()) for name in indexes} == indexes
    cluster.ledger.wait_for_more("job", 2, attempt=2)


@pytest.mark.slow
@pytest.mark.parametrize("arrangement", [servers.replica_set, servers.standalone])
@pytest.mark.parametrize(("harm", "cure"), [("kill", "restart"), ("freeze", "thaw")])
def test_nodes_resume_unaided_after_three_leases_without_mongodb(cluster_on, arrangement, harm, cure):
    cluster = cluster_on(arrangement)
    modes = {
        mode: {"every": "2s", "catchup": mode, **cluster.ledger.async_call()}
        for mode in ("latest", "all", "none")
    }
    gate = cluster.folder / "gate"
    held = {"long": cluster.ledger.held(), "ends": cluster.ledger.held(gate)}
    cluster.write(modes | {job: {"every": "2s", "command": line} for job, line in held.items()}, lease=LEASE)
    nodes = cluster.start_all("a", "b")
    (long,), (ends,) = (cluster.ledger.wait_for_starts(job) for job in held)
    for mode in modes:
        cluster.ledger.wait_for_starts(mode, 2)
    leases = [node.lease() for node in nodes]
    getattr(cluster.server, harm)()
    down_at = time.time()
    gate.touch()
    wait_for(lambda: time.time() > down_at + 3 * LEASE)
    assert not is_alive(long.pid)
    assert all(node.alive for node in nodes)
    getattr(cluster.server, cure)()

    wait_for(lambda: all(map(NodeProcess.rejoined, nodes, leases)), 60, tolerate=(PyMongoError,))
    cluster.ledger.wait_for_starts("long", 2)
    back_at = time.time()
    for mode in modes:
        wait_for(lambda mode=mode: cluster.ledger.starts(mode)[-1].slot.timestamp() > back_at, 60)
    assert cluster.runs("all", state="missed") == []
    assert len([start for start in cluster.ledger.starts("all") if start.lateness > 2]) >= 5
    for mode in ("latest", "none"):
        assert max(run["count"] for run in cluster.runs(mode, state="missed")) >= 5
        assert not [
            s for s in cluster.ledger.starts(mode) if 2 < s.slot.timestamp() - down_at < 3 * LEASE - 2
        ]
    assert [run["state"] for run in cluster.runs(run_id=long.run_id)] == ["lost"]
    assert [run["state"] for run in cluster.runs(run_id=ends.run_id)] == ["succeeded"]
    assert_promises_kept(cluster, *modes, *held, every=2)
    assert "unexpected error" not in cluster.logs(10_000)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["steps down", "is killed", "freezes"])
def test_at_the_default_lease_no_run_is_stopped_or_doubled_when_the_primary(cluster_on, fault):
    cluster = cluster_on(servers.three_members)
    short = {f"short-{n}": {"every": "1s", **cluster.ledger.async_call()} for n in range(5)}
    cluster.write(short | {"long": {"every": "1s", "command": cluster.ledger.held()}})
    nodes = cluster.start_all("a", "b")
    (long,) = cluster.ledger.wait_for_starts("long")
    cluster.ledger.wait_for_starts("short-0", 2)
    leases = [node.lease()["_id"] for node in nodes]
    old = cluster.server.primary()
    {"steps down": cluster.server.step_down, "is killed": old.kill, "freezes": old.freeze}[fault]()
    struck_at = time.time()

    wait_for(lambda: cluster.server.primary() is not old, 90)
    wait_for(
        lambda: all(node.lease()["renewed_at"].timestamp() > struck_at + 1 for node in nodes),
        90,
        tolerate=(PyMongoError,),
    )
    if fault == "freezes":
        old.thaw()  # For a moment it believes that it is still the primary.
    for job in short:
        for node in nodes:
            cluster.ledger.wait_for_more(job, node=node.name)
    assert (cluster.ledger.starts("long"), is_alive(long.pid)) == ([long], True)
    assert [node.lease()["_id"] for node in nodes] == leases
    assert cluster.runs(state="lost") == []
    assert_promises_kept(cluster, *short, "long")
    assert "unexpected error" not in cluster.logs(10_000)
