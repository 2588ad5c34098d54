import asyncio
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from pymongo.asynchronous.cursor import AsyncCursor

from cronce.store.database import Store


def test_a_lock_whose_cursor_moves_during_a_look_is_listed_once(cluster):
    """Twice in one batch of claims, it would start twice."""
    cluster.write({f"job-{number}": {"command": "true", "every": "1h"} for number in range(4)})
    cluster.start("a").stop()
    raw = []

    async def read_around_a_move(cursor):
        raw.append(await cursor.batch_size(2).next())
        later = raw[0]["next_slot"] + timedelta(hours=1)
        cluster.db.job_locks.update_one({"_id": raw[0]["_id"]}, {"$set": {"next_slot": later}})
        raw.extend([doc async for doc in cursor])
        return raw

    async def look():
        store = Store(cluster.uri, timeout=60)
        await store.prepare()
        try:
            with patch.object(AsyncCursor, "to_list", read_around_a_move):
                return await store.locks.heads(None, due_by=datetime.now(UTC) + timedelta(days=1))
        finally:
            await store.close()

    assert (len(asyncio.run(look())), len(raw)) == (4, 5)
