import asyncio

import pytest
from pymongo.errors import AutoReconnect

from cronce.node.refusals import side_by_side


def run(values, failures):
    """What was begun, the most at once, and what was raised."""
    begun, under_way, most = [], set(), []

    async def work(value):
        begun.append(value)
        under_way.add(value)
        most.append(len(under_way))
        await asyncio.sleep(0)
        under_way.remove(value)
        if value in failures:
            raise failures[value]

    try:
        asyncio.run(side_by_side(work, values))
    except Exception as error:
        assert not under_way
        return begun, max(most), error
    return begun, max(most, default=0), None


@pytest.mark.parametrize(("count", "at_once"), [(0, 0), (1, 1), (5, 5), (100, 16)])
def test_all_are_begun_in_order_and_a_bounded_number_at_once(count, at_once):
    assert run(range(count), {}) == (list(range(count)), at_once, None)


def test_one_that_fails_for_good_holds_up_no_other():
    broken = ValueError()
    assert run(range(100), {3: broken}) == (list(range(100)), 16, broken)


def test_an_outage_begins_no_more():
    outage = AutoReconnect()
    assert run(range(100), {0: outage}) == (list(range(16)), 16, outage)
