"""Another MongoDB at the same address: nodes, a `Client` and the dashboard all go on unaided."""

from contextlib import ExitStack, contextmanager

import pytest

from cronce import Client
from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.rebuilding import back_up, discovering_uri, hold_elections, rebuild, restore
from tests.support.waiting import wait_for
from tests.web.serving import Site

slow = pytest.mark.slow


@contextmanager
def carrying_on(server, *, named=True):
    """Whatever is done to the server meanwhile."""
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(server))
        cluster.uri = cluster.env["CRONCE_MONGO_URI"] = discovering_uri(server, cluster.db.name, named=named)
        tick = {"every": "1s", "command": cluster.ledger.command()}
        cluster.write({"tick": tick, "queued": {"command": "true"}}, lease=5)
        site, client = stack.enter_context(Site(cluster)), stack.enter_context(Client(cluster.uri))
        cluster.ledger.wait_for_starts("tick")
        assert client.status() and site.read("/api/jobs")
        indexes = set(cluster.db.tasks.index_information())

        yield cluster

        client.status()  # The very first call.
        cluster.ledger.wait_for_more("tick", 3)
        assert client.wait(client.enqueue("queued"), 30)["state"] == "succeeded"
        assert {job["job"] for job in site.read("/api/jobs")} == {"tick", "queued"}
        assert set(cluster.db.tasks.index_information()) == indexes
        assert site.node.stop() == 0
        assert "Traceback" not in site.node.log()


@pytest.mark.parametrize("arrangement", [servers.replica_set, pytest.param(servers.oldest, marks=slow)])
def test_a_set_is_rebuilt_empty_after_some_elections(arrangement):
    with arrangement() as server:
        hold_elections(server.members[0])
        with carrying_on(server):
            rebuild(server.members)


@slow
@pytest.mark.parametrize("arrangement", [servers.replica_set, servers.oldest])
def test_a_set_is_restored_from_before_some_elections(arrangement):
    with arrangement() as server, carrying_on(server):
        back_up(server.members[0])
        server.wait_until_healthy()
        hold_elections(server.members[0], 4)
        restore(server.members[0])
        server.wait_until_healthy()


@slow
@pytest.mark.parametrize(
    ("arrangement", "name"),
    [(servers.replica_set, "another"), (servers.replica_set, None), (servers.standalone, "new")],
)
def test_where_the_uri_names_no_set_it_may_become_another_or_none(arrangement, name):
    with arrangement() as server, carrying_on(server, named=False):
        rebuild(server.members, name)


@slow
def test_a_member_is_a_standalone_server_for_a_while_as_during_a_restore():
    with servers.replica_set() as server, carrying_on(server) as cluster:
        rebuild(server.members, None)
        wait_for(lambda: "No replica set members" in cluster.logs() or "cannot reach" in cluster.logs(), 60)
        rebuild(server.members)


def test_nodes_rebuild_the_indexes_that_a_restore_left_out(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}}, lease=5)
    node = cluster.start("a")
    lease, indexes = node.lease(), set(cluster.db.job_locks.index_information())
    cluster.db.job_locks.drop_indexes()
    cluster.db.nodes.delete_many({})

    wait_for(lambda: node.rejoined(lease))
    assert set(cluster.db.job_locks.index_information()) == indexes
