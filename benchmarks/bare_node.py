"""A scheduler reduced to its claims, with no leases, history or worker processes.

every-node  each node reads each lock, then tries a `findAndModify` on it
floor       the nodes split the jobs, and each claims its share in batches
"""

import asyncio
import random
import secrets
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from pymongo import AsyncMongoClient
from pymongo.asynchronous.collection import AsyncCollection

from benchmarks.probe import note

_BATCH = 500
_IN_FLIGHT = 16
_RELEASE = {"$set": {"status": "idle"}}


def _claimable(slot: datetime) -> dict:
    return {"status": "idle", "cursor": {"$lt": slot}, "$expr": {"$gte": ["$$NOW", slot]}}


def _claim(slot: datetime, token: str) -> dict:
    return {"$set": {"status": "running", "cursor": slot, "token": token}, "$inc": {"version": 1}}


async def every_node(locks: AsyncCollection, names: list[str], slot: datetime) -> None:
    won: list[str] = []

    async def claim_each(names: Iterator[str]) -> None:
        for name in names:
            lock = await locks.find_one({"_id": name})
            match = {"_id": name, "version": lock["version"]} | _claimable(slot)
            if await locks.find_one_and_update(match, _claim(slot, "")):
                note(time.time(), name, slot.timestamp())
                won.append(name)

    async def release_each(names: Iterator[str]) -> None:
        for name in names:
            await locks.update_one({"_id": name}, _RELEASE)

    for step, pending in ((claim_each, iter(names)), (release_each, iter(won))):
        await asyncio.gather(*(step(pending) for _ in range(_IN_FLIGHT)))


async def floor(locks: AsyncCollection, names: list[str], slot: datetime) -> None:
    token = secrets.token_hex(8)

    async def claim(batch: list[str]) -> None:
        among = {"_id": {"$in": batch}}
        await locks.update_many(among | _claimable(slot), _claim(slot, token))
        for lock in await locks.find(among | {"token": token}, ["version"], batch_size=_BATCH + 1).to_list():
            note(time.time(), lock["_id"], slot.timestamp())

    await asyncio.gather(*(claim(names[at : at + _BATCH]) for at in range(0, len(names), _BATCH)))
    # So that these writes do not hold up the other nodes' claims.
    await asyncio.sleep(0.5)
    await locks.update_many({"_id": {"$in": names}, "token": token}, _RELEASE)


async def main(style: str, uri: str, position: int, nodes: int, jobs: int, period: int) -> None:
    client = AsyncMongoClient(uri, w="majority", journal=True, readConcernLevel="majority", tz_aware=True)
    locks = client.get_database().locks
    names = [f"job-{n}" for n in range(jobs)]
    if position == 0:
        idle = {"status": "idle", "version": 0, "cursor": datetime.now(UTC)}
        await locks.insert_many([{"_id": name} | idle for name in names])
    if style == "floor":
        burst, names = floor, names[position::nodes]
    else:
        burst, names = every_node, random.Random(position).sample(names, jobs)
    print("ready", flush=True)
    while True:
        slot = (time.time() // period + 1) * period
        # In two steps, because the kernel lets a long wait overrun by a thousandth.
        await asyncio.sleep(slot - time.time() - 0.1)
        while (left := slot - time.time()) > 0:
            await asyncio.sleep(left)
        await burst(locks, names, datetime.fromtimestamp(slot, UTC))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3], *map(int, sys.argv[3:])))
