"""The guards of the writes to applications' schedules and to rate limits."""

import asyncio
from datetime import timedelta

import pytest

from cronce.model.app_schedule import Timing, Wish
from cronce.model.app_schedule_transitions import Decide, Decision, Settle, put, remove
from cronce.model.rate import Rate
from cronce.schedule.slots import Schedule
from cronce.store.claims import new_token
from cronce.store.database import Store

HOUR, HOURLY = timedelta(hours=1), Timing(Schedule(every=3600))


@pytest.fixture
def run(cluster):
    with asyncio.Runner() as runner:
        runner.run((store := Store(cluster.uri, timeout=60)).prepare())
        yield lambda ask: runner.run(ask(store))
        runner.run(store.close())


async def read(store):
    return (await store.app_schedules.of_keys("job", ["key"])).get("key")


async def change(store, old, payload, now):
    await store.app_schedules.change([put(old, "job", Wish("key", HOURLY, payload), now, new_token(), now)])
    return await read(store)


def firing(schedule):
    return [Decide(schedule, Decision(schedule.next_slot + HOUR, fires=schedule.next_slot))]


def test_a_slot_is_decided_once_and_not_before_its_time(run):
    async def ask(store):
        schedules, now = store.app_schedules, await store.now()
        due = await change(store, None, None, now - 3 * HOUR)
        assert await schedules.decide(firing(due), now + timedelta(minutes=1)) == 0
        assert await schedules.decide(firing(due), now) == 1
        held = await read(store)
        assert await schedules.decide(firing(held), now) == 0
        await schedules.settle([Settle(held)])
        assert await schedules.decide(firing(due), now) == 0

        assert await schedules.decide(firing(await read(store)), now) == 1
        await schedules.settle([Settle(held)])
        assert (await read(store)).owes_run

    run(ask)


def test_a_decision_and_a_change_never_both_go_by_the_same_read(run):
    async def ask(store):
        schedules, now = store.app_schedules, await store.now()
        first = await change(store, None, "1", now - HOUR)
        second = await change(store, first, "2", now)
        assert (second.next_slot, await schedules.decide(firing(first), now)) == (first.next_slot, 0)
        assert await schedules.decide(firing(second), now) == 1
        assert not await schedules.change([remove(second, now, new_token(), now)])
        assert not await schedules.change([put(None, "job", Wish("key", HOURLY), now, new_token(), now)])

    run(ask)


def test_grants_at_once_share_the_limit_and_give_back_what_they_did_not_use(run):
    async def ask(store):
        rates, rate = store.rates, Rate(10, "h")
        await asyncio.gather(*(rates.take("job", rate, 4, f"claim{n}") for n in range(8)))
        grants = await rates.grants("job")
        assert [grant.starts for grant in grants] == [4, 4, 2]
        for grant, used in zip(grants * 2, (1, 0, 2) * 2, strict=True):
            await rates.confirm("job", rate, grant.token, used, 0)
        assert not await rates.renew("job", grants[0].token)
        *confirmed, last = await rates.take("job", rate, 100, "last")
        assert (sum(grant.starts for grant in confirmed), last.starts) == (3, 7)

        await rates.confirm("job", rate, "last", 7, 3700)
        assert (await rates.take("job", rate, 100, "later"))[-1].starts == 7

    run(ask)


def test_a_lead_grants_what_is_about_to_come_free_and_only_once(run):
    async def ask(store):
        rates, rate = store.rates, Rate(10, "h")

        async def granted(token, lead):
            return sum(g.starts for g in await rates.take("job", rate, 100, token, lead) if g.token == token)

        await rates.take("job", rate, 3, "open")
        await rates.take("job", rate, 7, "old")
        await rates.confirm("job", rate, "old", 7, 3500)
        assert [await granted("at once", 0), await granted("too soon", 50)] == [0, 0]
        assert [await granted("ahead", 200), await granted("beside it", 4000)] == [7, 0]
        assert sorted(grant.starts for grant in await rates.grants("job")) == [3, 7, 7]

    run(ask)
