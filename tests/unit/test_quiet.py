import asyncio
from types import SimpleNamespace

import pytest

from cronce.node.completion.quiet import QuietTime
from cronce.node.session.clock import Clock


def seconds_waited(quiet, monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(max(seconds, 0))

    monkeypatch.setattr(asyncio, "sleep", sleep)
    asyncio.run(quiet.wait())
    return sum(pauses)


def test_a_node_that_has_yet_to_measure_its_clock_does_not_wait(monkeypatch):
    assert seconds_waited(QuietTime(Clock()), monkeypatch) == 0


@pytest.mark.parametrize(
    ("kept_until", "seconds"), [([], 0), ([99], 0), ([101], 1), ([102, 101], 2), ([101, 102], 2), ([500], 3)]
)
def test_the_wait_lasts_until_the_latest_burst_has_started_and_3_seconds_at_most(
    monkeypatch, kept_until, seconds
):
    quiet = QuietTime(SimpleNamespace(now=lambda: 100))
    for instant in kept_until:
        quiet.keep_until(instant)
    assert seconds_waited(quiet, monkeypatch) == seconds


@pytest.mark.parametrize(("launched_at", "until"), [(0, 101), (101.5, 101.5), (200, 102)])
def test_it_goes_on_while_commands_are_being_started_but_not_for_long(monkeypatch, launched_at, until):
    clock = SimpleNamespace(time=100, now=lambda: clock.time)

    async def sleep(seconds):
        clock.time += max(seconds, 0)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    quiet = QuietTime(clock, launching=lambda: clock.time < launched_at)
    quiet.keep_until(101, or_while_launching=1)
    asyncio.run(quiet.wait())
    assert clock.time == pytest.approx(until, abs=0.03)
