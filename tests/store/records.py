"""A history that is written straight into MongoDB, and ways to read it."""

import asyncio
from datetime import UTC, datetime, timedelta

from cronce.store.database import Store

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def record(name, seconds, took=1, **fields):
    """As release 1 writes it, with no marks. `took` is None while it runs."""
    began = at(seconds)
    doc = {"_id": name, "run_id": name, "job": "job", "slot": began, "attempt": 1, "kind": "slot"}
    doc |= {"state": "running" if took is None else "succeeded", "count": 1, "is_item": False, "node": "a"}
    doc |= {
        "recorded_at": began,
        "started_at": began,
        "finished_at": None if took is None else at(seconds + took),
    }
    return doc | fields


def items_of(parent, count, seconds, **fields):
    """Ten begin in each second."""
    own = {"kind": "item", "is_item": True, "parent_run_id": parent, "slot": at(seconds)} | fields
    return [record(f"{parent}-{n:05}.1", seconds + n // 10, **own) for n in range(count)]


def asking(cluster, ask, *, prepare=True):
    async def run():
        store = Store(cluster.uri, timeout=60)
        try:
            if prepare:
                await store.prepare()
            return await ask(store)
        finally:
            await store.close()

    return asyncio.run(run())


async def walk(page, between=lambda: None):
    """All the pages. `page` takes a cursor."""
    pages = [await page(None)]
    while pages[-1].next:
        between()
        pages.append(await page(pages[-1].next))
    return pages


async def walk_back(page, last):
    pages = [last]
    while pages[0].previous:
        pages.insert(0, await page(pages[0].previous))
    return pages


def ids(rows):
    return [row.id for row in rows]
