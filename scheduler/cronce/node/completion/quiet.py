"""The moment after a burst's slot, in which its runs start before anything else competes for MongoDB."""

import asyncio

from cronce.node.session.clock import Clock

_LONGEST_WAIT = 3.0


class QuietTime:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until: float | None = None

    def keep_until(self, instant: float) -> None:
        self._until = max(self._until or instant, instant)

    async def wait(self) -> None:
        # Before the first burst the clock may be unmeasured, and then every instant lies ahead.
        if self._until is not None:
            await asyncio.sleep(min(self._until - self._clock.now(), _LONGEST_WAIT))
