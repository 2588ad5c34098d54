"""A part that is slow or keeps failing holds up only its own work, and the node knows."""

import asyncio
import logging

import pytest

from cronce.node.log import Log
from cronce.node.routines import Background, Routine
from cronce.node.vitals import Progress, Vitals

IDLE = Progress("queue")


def failed_at(*times, progress=IDLE):
    for now in times:
        progress = progress.began(now).failed(KeyError("secret"), now)
    return progress


def actions(caplog):
    return [(record.cronce["action"], record.cronce.get("part")) for record in caplog.records]


@pytest.mark.parametrize(
    ("progress", "now", "ailment"),
    [
        (IDLE, 1000, None),
        (IDLE.began(0), 30, None),
        (IDLE.began(0), 31, "has not finished a step in 30s"),
        (IDLE.began(0).succeeded(), 31, None),
        (failed_at(0, 15, 30), 35, None),
        (failed_at(0, 15, 31), 35, "keeps failing: KeyError"),
        (failed_at(0, 15, 31).began(32), 35, "keeps failing: KeyError"),
        (failed_at(31, progress=failed_at(0, 15).succeeded()), 35, None),
        (failed_at(0, 15, 31), 100, None),
        (failed_at(0, 100), 100, None),
    ],
)
def test_what_ails_a_part(progress, now, ailment):
    assert progress.ailment(now) == ailment


def test_the_log_says_once_that_a_part_is_unwell_and_once_that_it_is_well(caplog):
    caplog.set_level(logging.INFO, "cronce")
    history = [failed_at(0, 15, 31)]
    vitals = Vitals([lambda: history[-1], lambda: Progress("timer")], lambda: True, Log("a"))
    for now in (0, 35, 40):
        vitals.judge(now)
    history.append(IDLE)
    for now in (45, 50):
        vitals.judge(now)
    assert actions(caplog) == [("part_unwell", "queue"), ("part_well", "queue")]


def test_no_part_is_blamed_for_an_outage_or_just_after_it(caplog):
    connected = [False]
    vitals = Vitals([lambda: failed_at(*range(0, 130, 10))], lambda: connected[-1], Log("a"))
    for now in (0, 100):
        vitals.judge(now)
    connected.append(True)
    for now in (105, 130):
        vitals.judge(now)
    assert actions(caplog) == []
    vitals.judge(140)
    assert actions(caplog) == [("part_unwell", "queue")]


def test_a_part_that_hangs_and_one_that_fails_do_not_hold_up_a_third():
    async def scenario():
        failures, steps = asyncio.Queue(), asyncio.Queue()

        async def fail():
            failures.put_nowait(None)
            raise KeyError

        hanging = Routine("hanging", asyncio.Event().wait)
        failing = Routine("failing", fail)
        well = Routine("well", lambda: steps.put(None))
        background = Background(Log("a"))
        background.start(hanging, failing, well)
        async with asyncio.timeout(30):
            for _ in range(2):  # The failing part tries again unasked.
                await failures.get()
                await steps.get()
                well.again()
        await background.close()
        return [routine.progress() for routine in (hanging, failing, well)]

    hanging, failing, well = asyncio.run(scenario())
    assert hanging.ailment(hanging.busy_since + 31) == "has not finished a step in 30s"
    assert (failing.cause, well.cause) == ("KeyError", "")
    assert failing.failed_at > failing.failing_since
