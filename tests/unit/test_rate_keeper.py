import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from cronce.model.rate import Grant, Rate
from cronce.node.events import Events
from cronce.node.execution import rates
from cronce.node.execution.call import Call
from cronce.text import utc


def test_a_node_whose_import_hangs_stops_renewing_and_stays_away_for_a_while(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(rates, "time", SimpleNamespace(monotonic=lambda: clock.now))
    store = AsyncMock(**{"take.return_value": [Grant(1, utc(2), "token")]})
    keeper = rates.RateKeeper(store, Mock(now=lambda: clock.now), Events(), Mock())
    job = SimpleNamespace(name="job", keys=SimpleNamespace(rate_limit=Rate(5, "s")))

    async def after(seconds):
        clock.now, store.renew.call_count = seconds, 0
        await keeper._report()
        return store.renew.call_count, keeper.wait_for("job") > 0

    async def hang():
        async with keeper.granting(job, 1, "token"):
            assert keeper.admits(Call(job, [SimpleNamespace(on_lock=False, token="token", run_id="run")]))
        return [await after(seconds) for seconds in (59, 61, 121)]

    assert asyncio.run(hang()) == [(1, False), (0, True), (0, False)]
