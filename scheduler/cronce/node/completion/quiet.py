"""The moment after a burst's slot, in which its runs start before anything else competes for MongoDB."""

import asyncio
from collections.abc import Callable

from cronce.node.session.clock import Clock

_LONGEST_WAIT = 3.0
_LOOK_EVERY = 0.02


class QuietTime:
    def __init__(self, clock: Clock, launching: Callable[[], bool] = lambda: False) -> None:
        self._clock, self._launching = clock, launching
        self._while_launching_until = 0.0
        self._until: float | None = None

    def keep_until(self, instant: float, or_while_launching: float = 0.0) -> None:
        """How long commands take to start depends on the machine, so they get so many seconds more."""
        self._while_launching_until = max(self._while_launching_until, instant + or_while_launching)
        self._until = max(self._until or instant, instant)

    async def wait(self) -> None:
        # Before the first burst the clock may be unmeasured, and then every instant lies ahead.
        if self._until is not None:
            await asyncio.sleep(min(self._until - self._clock.now(), _LONGEST_WAIT))
            while self._launching() and 0 < self._while_launching_until - self._clock.now() < _LONGEST_WAIT:
                await asyncio.sleep(_LOOK_EVERY)
