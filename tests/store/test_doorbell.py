import asyncio

import pytest

from cronce.store.database import Store
from cronce.store.doorbell import News


@pytest.mark.parametrize(
    ("rung", "heard", "heard_by_release_1"),
    [
        (News.PENDING, News.PENDING, News.WAITING),
        (News.PENDING | News.QUEUES, News.PENDING | News.QUEUES, News.WAITING | News.QUEUES),
        (News.PENDING | News.WAITING, News.WAITING, News.WAITING),
        (News.PENDING | News.ANY, News.ANY, News.ANY),
        (News.CONTROL, News.CONTROL, News.CONTROL),
    ],
)
def test_news_of_pending_tasks_hides_no_other_and_reaches_release_1(cluster, rung, heard, heard_by_release_1):
    async def ring():
        store, rang = Store(cluster.uri, timeout=60), asyncio.Queue()
        await store.prepare()
        listening = asyncio.create_task(store.doorbell.listen(rang.put_nowait))
        try:
            await rang.get()
            await store.doorbell.ring(rung)
            return await rang.get(), await store.doorbell.rings()
        finally:
            while listening.cancel():  # The driver can swallow one.
                await asyncio.wait([listening], timeout=0.2)
            await store.close()

    assert asyncio.run(ring()) == (heard, {heard: 1})
    assert cluster.db.doorbell.find_one()["_id"] & News.ANY == heard_by_release_1
