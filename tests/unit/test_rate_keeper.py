import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from cronce.model.claim import Attempt, Inputs
from cronce.model.rate import GOOD_FOR, Grant, Rate
from cronce.model.run import Kind
from cronce.model.spec import Spec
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


def test_only_tasks_that_survive_a_loss_are_asked_for_ahead_and_held(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(rates, "time", SimpleNamespace(monotonic=lambda: clock.now))
    room_in_a_moment = [Grant(5, utc(-0.9)), Grant(5, utc(GOOD_FOR), "token")]
    store = AsyncMock(**{"take.return_value": room_in_a_moment})
    keeper = rates.RateKeeper(store, Mock(now=lambda: clock.now), Events(), Mock())
    job = SimpleNamespace(name="job", keys=SimpleNamespace(rate_limit=Rate(5, "s")))

    def call(**attempt):
        return Call(
            job, [SimpleNamespace(spec=Spec(), attempt=Attempt(Kind.MESSAGE, task="task", **attempt))]
        )

    message, lost_before = call(), call(losses=1)
    firing = call(inputs=Inputs(first_key="key", timezone="UTC"))

    async def claim(*calls, ahead=True):
        """The lead that it asked with, the calls to start, and those to put back."""
        async with keeper.granting(job, 5, "token", ahead=ahead):
            clock.now += 1 / 32
            return store.take.call_args.args[-1], *keeper.sort_out("token", list(calls))

    assert asyncio.run(claim(message)) == (0, [message], [])
    assert asyncio.run(claim(message, ahead=False))[0] == 0
    assert asyncio.run(claim(firing, message, lost_before)) == (1 / 16, [message], [firing, lost_before])
    assert asyncio.run(claim(message))[0] == 0
