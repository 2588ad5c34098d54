"""A reload keeps the distant slots that the timer has worked out, but never one that is out of date."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from cronce.config.load import load_config
from cronce.node.events import Events
from cronce.node.intake.timer import Timer

HOUR, DAY = 3600, 86400
MIDNIGHT = 20_000 * DAY


@pytest.mark.parametrize(
    ("hour", "reloaded_at", "stepped", "slot"),
    [
        (9, 7 * HOUR, False, 9 * HOUR),
        (8, 7 * HOUR, False, 8 * HOUR),
        (9, 10 * HOUR, False, DAY + 9 * HOUR),
        (9, -DAY, True, -DAY + 9 * HOUR),
    ],
    ids=["unchanged", "edited", "its slot passed meanwhile", "the clock stepped back"],
)
def test_after_a_reload_the_next_slot_fires(tmp_path, hour, reloaded_at, stepped, slot):
    path, fired = tmp_path / "jobs.yaml", []
    state = SimpleNamespace(config=None, now=MIDNIGHT + 6 * HOUR)
    # By this offset, the slot that should fire is due at once on the wall clock.
    offset = MIDNIGHT + slot - time.time()
    clock = SimpleNamespace(now=lambda: state.now, ahead_of_wall=lambda: offset)

    def declare(hour):
        path.write_text(f"jobs: {{daily: {{command: run, schedule: '0 {hour} * * *'}}}}")
        state.config = load_config(path, {}, state.config)

    async def scenario():
        nonlocal offset
        heard = asyncio.Event()

        async def fire(at, jobs):
            fired.append((at - MIDNIGHT, [job.name for job in jobs]))
            heard.set()

        timer = Timer(fire, lambda: state.config, lambda: True, clock, Events(), asyncio.ensure_future)
        declare(9)
        await timer._keep_time()
        declare(hour)
        state.now, offset = MIDNIGHT + reloaded_at, offset + stepped
        await timer._keep_time()
        state.now = MIDNIGHT + slot - 1
        await timer._keep_time()
        await asyncio.wait_for(heard.wait(), 10)
        timer.close()

    asyncio.run(scenario())
    assert fired == [(slot, ["daily"])]
