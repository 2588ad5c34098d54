"""When a store takes a new client, and when it must not."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress

import pytest
from bson import Timestamp
from pymongo.errors import NotPrimaryError
from pymongo.server_description import ServerDescription

from cronce.errors import DatabaseError
from cronce.operations.connection import Connection
from cronce.store import database, renewal
from cronce.store.belief import Belief, is_worth_a_new_client, seeds_of
from cronce.store.connection import StoreError, close_database, open_database
from cronce.store.database import Store
from cronce.store.doorbell import News
from tests.support import servers
from tests.support.rebuilding import direct, discovering_uri, hold_elections, rebuild
from tests.support.waiting import wait_for

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("belief", "timed_out", "failing_for", "tried_ago", "worth_it"),
    [
        (Belief(rejects_a_server=True), True, 0, 1, True),
        (Belief(rejects_a_server=True), True, 60, 0.5, False),
        (Belief(ignores_a_seed=True), True, 0, 1, True),
        (Belief(is_tied_to_a_follower=True), False, 0, 1, True),
        (Belief(has_primary=True), False, 0, 1, True),
        (Belief(has_primary=True, ignores_a_seed=True), True, 29, 99, False),
        (Belief(), True, 29, 99, False),
        (Belief(), True, 99, 29, False),
        (Belief(), True, 30, 30, True),
    ],
)
def test_a_new_client_is_tried_soon_if_the_old_may_be_misled_and_rarely_in_an_outage(
    belief, timed_out, failing_for, tried_ago, worth_it
):
    tries = is_worth_a_new_client(belief, timed_out=timed_out, failing_for=failing_for, tried_ago=tried_ago)
    assert tries == worth_it


def test_the_seeds_are_named_as_the_driver_names_servers():
    assert seeds_of("mongodb://me:p%40ss@One,[::1]:7/db?a=b") == {("one", 27017), ("::1", 7)}


@pytest.fixture
def opened(monkeypatch):
    """Every client that a store opens."""
    clients = []

    def note(uri, timeout):
        clients.append((db := open_database(uri, timeout)).client)
        return db

    monkeypatch.setattr(database, "open_database", note)
    return clients


@asynccontextmanager
async def prepared(uri, timeout=20):
    store = Store(uri, timeout)
    try:
        await store.prepare()
        yield store
    finally:
        await store.close()


async def until_it_writes(store, seconds=40):
    deadline, leases = time.monotonic() + seconds, store.leases
    while True:
        try:
            with store.within(1):
                return await leases.end("none")
        except StoreError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.1)


@asynccontextmanager
async def misled(cluster):
    """A store whose driver has lost sight of a primary that is well, and would not look for an hour."""
    async with prepared(f"{cluster.uri}&heartbeatFrequencyMS=3600000") as store:
        client = store._db.client
        (address,) = client.topology_description.server_descriptions()
        await client._topology.on_change(ServerDescription(address, error=NotPrimaryError("not primary")))
        assert not store.primary()
        yield store


def test_a_call_with_a_deadline_looks_for_a_primary_that_the_driver_has_lost(cluster, opened):
    async def write_once():
        async with misled(cluster) as store:
            with store.within(20):
                await store.leases.end("none")

    asyncio.run(write_once())
    assert len(opened) == 1


def test_a_read_that_waits_looks_for_a_primary_that_the_driver_has_lost(cluster, opened):
    async def read_once():
        async with misled(cluster) as store:
            return await store.check_schema()

    assert asyncio.run(read_once())
    assert len(opened) == 1


@slow
def test_an_outage_costs_no_client(cluster, opened):
    async def sit_it_out(proxy):
        async with prepared(cluster.server.uri(cluster.db.name, port=proxy.port)) as store:
            proxy.cut()
            with pytest.raises(StoreError):
                await until_it_writes(store, 3)
            proxy.heal()
            await until_it_writes(store)

    asyncio.run(sit_it_out(cluster.proxy()))
    assert len(opened) == 1


@slow
def test_each_rebuild_costs_one_client_and_leaves_nothing_behind(opened):
    async def rebuild_twice(server):
        async with prepared(discovering_uri(server), timeout=3) as store:
            for _ in range(2):
                await asyncio.to_thread(hold_elections, server.members[0])
                await until_it_writes(store)
                await asyncio.to_thread(rebuild, server.members)
                await until_it_writes(store)
            await asyncio.to_thread(wait_for, lambda: all(client._closed for client in opened[:-1]))
            assert len(opened) >= 3 and not opened[-1]._closed

            rang = asyncio.Queue()
            listening = asyncio.create_task(store.doorbell.listen(rang.put_nowait))
            await rang.get()
            await store.doorbell.ring(News.QUEUES)
            assert await rang.get() == News.QUEUES
            while listening.cancel():  # The driver can swallow one.
                await asyncio.wait([listening], timeout=0.2)
        await asyncio.sleep(1)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    with servers.replica_set() as server:
        asyncio.run(rebuild_twice(server))


@slow
def test_a_primary_that_is_cut_off_from_its_set_never_makes_a_new_client_take_over():
    async def trial(uri):
        db = open_database(uri, 20)
        try:
            return await renewal._failure(renewal._lead(db), 3), await renewal._serve(db)
        finally:
            await close_database(db)

    with servers.three_members() as server:
        primary = server.primary()
        uri = f"mongodb://{primary.address}/cronce?directConnection=true"
        assert asyncio.run(trial(uri))[0] is None
        for member in set(server.members) - {primary}:
            member.freeze()
        failure, hello = asyncio.run(trial(uri))
        assert hello["isWritablePrimary"] and failure.timeout


@slow
def test_a_standalone_server_becomes_a_secondary():
    async def follow(first, second):
        async with prepared(f"mongodb://{first.address}/cronce") as store:
            await asyncio.to_thread(make_a_set, first, second)
            await until_it_writes(store)

    def make_a_set(first, second):
        first.options += ["--replSet", "cronce"]
        first.restart()
        members = [{"_id": 0, "host": first.address}, {"_id": 1, "host": second.address, "priority": 9}]
        with direct(first) as client:
            client.admin.command("replSetInitiate", {"_id": "cronce", "members": members})
            wait_for(lambda: client.admin.command("hello").get("primary") == second.address, 90)

    with servers.standalone() as one, servers.member_of_no_set() as other:
        asyncio.run(follow(*one.members, *other.members))


@slow
def test_a_time_that_the_old_set_signed_is_left_behind(opened):
    """With a login, MongoDB refuses a time from the future unless one of its own keys signed it."""

    async def go_on(uri):
        connection = Connection(uri, 20)
        try:
            await connection.call(Store.prepare)
            signature = {"hash": bytes(20), "keyId": 2**40}
            foreign = {"clusterTime": Timestamp(int(time.time()) + 3600, 1), "signature": signature}
            async with opened[0].start_session() as session:
                await opened[0]._topology.receive_cluster_time(foreign)
                with pytest.raises(StoreError, match="No keys found"):
                    await opened[0].cronce.meta.find_one(session=session)
            with suppress(DatabaseError):
                await connection.call(lambda store: store.leases.all())
            return await connection.call(lambda store: store.leases.all())
        finally:
            await connection.close()

    with servers.secured() as server:
        assert asyncio.run(go_on(server.add_user("cronce"))) == []


def test_an_index_that_takes_longer_than_the_timeout_is_built_in_the_end(cluster):
    async def tries():
        store = Store(cluster.uri, timeout=0.4)
        try:
            for _ in range(60):
                with suppress(StoreError, TimeoutError), store.within(0.4):
                    async with asyncio.timeout(0.5):
                        if await store.check_schema():
                            return True
                        await store.prepare()
        finally:
            await store.close()

    slowly = {"failCommands": ["createIndexes"], "blockConnection": True, "blockTimeMS": 600}
    with cluster.server.fail_point(slowly | {"namespace": f"{cluster.db.name}.runs"}):
        assert asyncio.run(tries())
