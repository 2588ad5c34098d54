"""Run by the supervisor when its node has died and the jobs are dead too: end the lease early."""

import asyncio
import json
import sys
from contextlib import suppress

from cronce.store.connection import StoreError
from cronce.store.database import Store


async def _end(uri: str, lease: str) -> None:
    store = Store(uri)
    with suppress(StoreError):  # Then it expires.
        await store.leases.end(lease)
        await store.doorbell.ring()
    await store.close()


if __name__ == "__main__":
    asyncio.run(_end(**json.load(sys.stdin)))
