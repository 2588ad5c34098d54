import asyncio
import itertools
import socket
from contextlib import closing, suppress

import pytest

from cronce.local.mongod import REPLICA_SET
from cronce.store.connection import StoreError
from cronce.store.database import Store
from cronce.store.replica_set import form_replica_set
from tests.support import servers
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for


def test_a_connection_made_while_mongodb_was_starting_spoils_one_session_at_most():
    async def read_in_order(store):
        async with store.in_order() as session:
            return await store.leases.all(session)

    async def connect_too_early(server):
        store = Store(server.uri(), timeout=60)
        try:
            await store.now()
            await asyncio.to_thread(form_replica_set, REPLICA_SET, [server.members[0].address])
            with suppress(StoreError):
                await read_in_order(store)
            return await read_in_order(store)
        finally:
            await store.close()

    with servers.member_of_no_set() as server:
        assert asyncio.run(connect_too_early(server)) == []


def test_calls_that_are_cancelled_again_and_again_during_an_outage_leave_the_client_usable(cluster):
    async def give_up_and_return(proxy):
        store = Store(cluster.server.uri(cluster.db.name, port=proxy.port), timeout=60)
        proxy.cut()
        calls = [asyncio.create_task(store.leases.all()) for _ in range(8)]
        await asyncio.sleep(0.2)
        while [call for call in calls if call.cancel()]:
            await asyncio.sleep(0)
        proxy.heal()
        async with asyncio.timeout(20):
            found = await store.leases.all()
        await store.close()
        return found

    # Not `asyncio.run`, which would wait for ever for what a wedged client leaves behind.
    with closing(asyncio.new_event_loop()) as loop:
        assert loop.run_until_complete(give_up_and_return(cluster.proxy())) == []


@pytest.mark.parametrize("connected", [True, False])
def test_a_call_is_cancelled_at_whichever_turn_of_the_loop_that_is_asked(cluster, connected):
    async def look_up_at_once(*args, **kwargs):
        return socket.getaddrinfo(*args, **kwargs)

    async def turns_that_lose_it():
        # In a thread, the look-up would put the connect at another turn each time.
        asyncio.get_running_loop().getaddrinfo = look_up_at_once
        lost = []
        for turns in itertools.count():
            store = Store(cluster.uri, timeout=60)
            try:
                await store.leases.all()
                # The one connection so far goes to the first call, and a second call has to connect.
                calls = [asyncio.create_task(store.leases.all()) for _ in range(1 if connected else 2)]
                for _ in range(turns):
                    await asyncio.sleep(0.001 if turns > 30 else 0)
                had_ended = not calls[-1].cancel()
                await asyncio.wait(calls)
                if had_ended:
                    return lost
                if not calls[-1].cancelled():
                    lost.append(turns)
            finally:
                await store.close()

    assert asyncio.run(turns_that_lose_it()) == []


def test_many_writes_to_a_standalone_server_all_get_over_one_broken_connection():
    async def write_on(store, proxy):
        in_a_row = [0] * 40

        async def write(writer):
            while True:
                try:
                    await store.leases.end("none")
                    in_a_row[writer] += 1
                except StoreError:
                    in_a_row[writer] = 0

        await store.check_version()
        proxy.narrow(1e9, delay=0.02)  # So that most of them are waiting for a connection.
        broken = proxy.drop_replies(lambda command: "delete" in command, 1, reset=True)
        writers = [asyncio.create_task(write(writer)) for writer in range(len(in_a_row))]
        try:
            await asyncio.to_thread(wait_for, lambda: broken.hits and min(in_a_row) >= 10)
        finally:
            while [each for each in writers if each.cancel()]:
                await asyncio.wait(writers, timeout=0.2)
            await store.close()

    with servers.standalone() as server, Proxy(server.members[0].port) as proxy:
        asyncio.run(write_on(Store(server.uri(port=proxy.port), timeout=60), proxy))


def test_writes_to_a_replica_set_are_still_retried(cluster):
    async def lose_a_reply(proxy):
        store = Store(cluster.server.uri(cluster.db.name, port=proxy.port), timeout=60)
        try:
            await store.check_version()
            broken = proxy.drop_replies(lambda command: "delete" in command, 1, reset=True)
            await store.leases.end("none")
            return broken.hits
        finally:
            await store.close()

    assert asyncio.run(lose_a_reply(cluster.proxy()))


def test_write_retries_follow_a_server_that_is_converted_unless_the_uri_forbids_them():
    async def retrying(stores):
        for store in stores:
            for _ in range(3):  # Heartbeats. One may meet an old connection, and one finds the server.
                with suppress(StoreError):
                    await store.now()
        return [store._db.client.options.retry_writes for store in stores]

    async def convert(server, member):
        stores = [Store(server.uri() + more, timeout=60) for more in ("", "&retryWrites=false")]
        try:
            assert await retrying(stores) == [False, False]
            member.options += ["--replSet", REPLICA_SET]
            await asyncio.to_thread(member.restart)
            await asyncio.to_thread(form_replica_set, REPLICA_SET, [member.address])
            assert await retrying(stores) == [True, False]
            del member.options[-2:]
            await asyncio.to_thread(member.restart)
            assert await retrying(stores) == [False, False]
        finally:
            for store in stores:
                await store.close()

    with servers.standalone() as server:
        asyncio.run(convert(server, server.members[0]))
