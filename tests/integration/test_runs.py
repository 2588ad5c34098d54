import asyncio
from datetime import UTC, datetime

from cronce.store.claims import Claim
from cronce.store.database import Store


def test_an_ending_that_races_with_its_announcement_is_stored(cluster):
    now = datetime.now(UTC)
    details = {"kind": "slot", "attempt": 1}

    async def race(store, number):
        claim = Claim("job", {}, f"run.{number}", now, 1, now, "token", "lease", "a", details, announced=True)
        ending = {"state": "succeeded", "finished_at": now}
        beaten, _ = await asyncio.gather(store.runs.finish([(claim, ending)]), store.runs.announce([claim]))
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
