import asyncio
from contextlib import closing, suppress

from cronce.local.mongod import REPLICA_SET
from cronce.store.connection import StoreError
from cronce.store.database import Store
from cronce.store.replica_set import form_replica_set
from tests.support import servers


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
