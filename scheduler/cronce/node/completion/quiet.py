"""The moment after a burst's slot, in which its runs start before anything else competes for MongoDB."""

import asyncio

from cronce.node.session.clock import Clock

_LONGEST_WAIT = 3.0


class QuietTime:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until = 0.0

    def keep_until(self, instant: float) -> None:
        self._until = max(self._until, instant)

    async def wait(self) -> None:
        await asyncio.sleep(min(self._until - self._clock.now(), _LONGEST_WAIT))
