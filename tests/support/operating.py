"""Calling an operation on a test's database."""

import asyncio

from cronce.store.database import Store


def operate(cluster, operation, *args, **options):
    async def call():
        store = Store(cluster.uri, timeout=60)
        try:
            return await operation(store, *args, **options)
        finally:
            await store.close()

    return asyncio.run(call())
