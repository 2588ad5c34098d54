"""Run by the supervisor when its node has died and the jobs are dead too: end the lease early.

The other nodes wait for this process, so it does not take the time to import the whole store.
"""

import asyncio
import json
import sys
from contextlib import suppress

from cronce.store.connection import StoreError, close_database, open_database
from cronce.store.doorbell import Doorbell
from cronce.store.leases import Leases


async def _end(uri: str, lease: str) -> None:
    db = open_database(uri, timeout=5.0)
    with suppress(StoreError):  # Then it expires.
        await Leases(db).end(lease)
        await Doorbell(db).ring()
    await close_database(db)


if __name__ == "__main__":
    asyncio.run(_end(**json.load(sys.stdin)))
