import asyncio
from datetime import UTC, datetime, timedelta

from cronce.model.claim import Ended
from cronce.model.run import Ending, RunState
from cronce.store.database import Store
from tests.model.builders import claim


def test_an_ending_that_races_with_its_announcement_is_stored(cluster):
    now = datetime.now(UTC)

    async def race(store, number):
        held = claim(run_id=f"run.{number}")
        ended = Ended(held, Ending(RunState.SUCCEEDED, now), announced=True)
        finish = store.runs.finish([ended], now + timedelta(days=1))
        beaten, _ = await asyncio.gather(finish, store.runs.announce([held]))
        return beaten

    async def races():
        store = Store(cluster.uri, timeout=60)
        await store.prepare()
        try:
            return [await race(store, number) for number in range(300)]
        finally:
            await store.close()

    assert not any(asyncio.run(races()))
    assert cluster.db.runs.distinct("state") == ["succeeded"]
