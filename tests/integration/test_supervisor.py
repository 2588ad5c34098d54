"""The supervisor under more load than a test cluster can put on it."""

import asyncio
import time
from collections import Counter

import pytest

from cronce.runners.link import SupervisorLink

MORE_THAN_A_PIPE_HOLDS = 70_000


def states_of_a_crowd(target, arguments, *, lease_ends_after_start):
    python = {"path": [], "setup": None, "wrap": None}
    recipe = {"call": target, "args": arguments, "python": python, "pool": "one", "kill_grace": 1}
    facts = {"job": "job", "node": "node", "slot": "2027-03-01T02:30:00Z"}

    async def run():
        supervisor = SupervisorLink(lambda *_: None)
        try:
            supervisor.set_deadline("lease", time.monotonic() + 3600, slack=0.5)  # As for a lease of 5 s.
            starts = [(recipe, facts | {"run_id": str(n)}) for n in range(MORE_THAN_A_PIPE_HOLDS)]
            outcomes = supervisor.start("lease", starts)
            if lease_ends_after_start:
                supervisor.set_deadline("lease", time.monotonic() + 3, slack=120)
            return Counter(each.state for each in await asyncio.wait_for(asyncio.gather(*outcomes), 90))
        finally:
            await supervisor.close()

    return asyncio.run(run())


@pytest.mark.slow
def test_more_async_calls_at_once_than_a_pipe_holds_tickets_all_run():
    states = states_of_a_crowd("asyncio:sleep", {"delay": 0}, lease_ends_after_start=False)
    assert states == {"succeeded": MORE_THAN_A_PIPE_HOLDS}


@pytest.mark.slow
def test_the_deadline_stops_such_a_crowd_whether_or_not_it_has_started():
    states = states_of_a_crowd("asyncio:sleep", {"delay": 600}, lease_ends_after_start=True)
    assert states == {"lost": MORE_THAN_A_PIPE_HOLDS}
