"""A node's reading of MongoDB's clock, which here is 5000 seconds ahead of the monotonic one."""

import asyncio
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronce.node.session.clock import Clock

AHEAD = 5000


def ask(clock, sent, there, back, ahead=AHEAD):
    """How far behind the clock is after a question that took `there` seconds and an answer `back`."""
    clock.learn(sent + there + ahead, sent, sent + there + back)
    return ahead - clock.at(0)


def test_no_slot_has_arrived_before_mongodb_was_asked():
    assert Clock().now() < 0


def test_a_slow_reply_does_not_spoil_a_quick_one_and_a_quicker_one_improves_it():
    clock = Clock()
    assert ask(clock, 0, 0.1, 0.1) == pytest.approx(0.1)
    assert ask(clock, 1, 0.1, 3) == pytest.approx(0.1, abs=0.001)
    assert ask(clock, 5, 2, 0.01) == pytest.approx(0.01)


def test_an_old_measurement_loses_its_worth_since_clocks_drift():
    clock = Clock()
    ask(clock, 0, 0, 0)
    assert ask(clock, 86400, 0.5, 0.5) == pytest.approx(0.5)


@pytest.mark.parametrize("step", [-180, -0.5, 0.5, 180])
def test_a_step_of_mongodbs_clock_is_followed_at_once(step):
    clock = Clock()
    ask(clock, 0, 0.001, 0.001)
    assert ask(clock, 1, 0.01, 0.01, AHEAD + step) == pytest.approx(0.01)


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.floats(0, 60), st.floats(0, 4), st.floats(0, 4)), min_size=1))
def test_the_reading_is_never_ahead_and_never_worse_than_the_latest_reply(questions):
    clock, now = Clock(), 0
    for pause, there, back in questions:
        assert -1e-6 <= ask(clock, now + pause, there, back) <= back + 1e-6
        now += pause + there + back


def test_the_wall_clock_does_not_move_the_reading(monkeypatch):
    clock = Clock()
    ask(clock, time.monotonic(), 0, 0)
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    before, reading, offset, after = time.monotonic(), clock.now(), clock.ahead_of_wall(), time.monotonic()
    assert before - 1e-6 <= reading - AHEAD <= offset + 1000 - AHEAD + 1e-6 <= after + 2e-6


def test_a_sleeper_does_not_wake_early_when_the_clock_is_set_back_meanwhile():
    async def sleep_through_a_step():
        clock = Clock()
        ask(clock, time.monotonic(), 0, 0)
        instant = clock.now() + 0.05
        asyncio.get_running_loop().call_soon(ask, clock, time.monotonic(), 0, 0, AHEAD - 0.1)
        await clock.sleep_until(instant)
        return clock.now() - instant

    assert asyncio.run(sleep_through_a_step()) >= 0
