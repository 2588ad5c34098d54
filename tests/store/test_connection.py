import asyncio
from contextlib import suppress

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
