"""Stopping gracefully: the first request lets runs finish, the second stops them, the third kills them."""

import asyncio
import math
import time
from collections.abc import Callable

from cronce.errors import DatabaseError
from cronce.node.capacity import Capacity
from cronce.node.events import Event, Events
from cronce.node.execution.runner import Runner
from cronce.node.log import Log
from cronce.text import counted

_STOP_RUNS = 2
_TO_DIE = 10.0
_LEAST_TO_COMPLETE = 3.0
_TO_SEND_ALERTS = 10.0


class Shutdown:
    def __init__(self, timeout: float | None, events: Events, log: Log) -> None:
        self._timeout, self._events, self._log = timeout, events, log
        self._requests = 0
        self._leave_at = math.inf
        """When to wait no longer for a place that is stuck."""
        self._requested = asyncio.Event()
        self._refusal: DatabaseError | None = None

    def has_begun(self) -> bool:
        return self._requests > 0

    def request(self) -> None:
        self._requests += 1
        if self._in_a_hurry:
            self._leave_at = min(self._leave_at, time.monotonic() + _TO_DIE)
        self._requested.set()
        self._events.tell(Event.REPORT_CHANGED)

    def refuse(self, error: DatabaseError) -> None:
        """The database is not one that this node may work in."""
        if not self._refusal:
            self._refusal = error
            self.request()

    def raise_refusal(self) -> None:
        if self._refusal:
            raise self._refusal

    async def wait(self) -> None:
        await self._requested.wait()

    async def end_runs(self, capacity: Capacity, runner: Runner) -> None:
        if running := capacity.in_use:
            self._log.say("stopping", f"waiting for {counted(running, 'run')}; signal again to stop them")
        await _until(lambda: not capacity.in_use or self._requests >= _STOP_RUNS, self._timeout)
        if capacity.in_use:
            self._requests = max(self._requests, _STOP_RUNS)  # The timeout counts as a request.
        while capacity.in_use and time.monotonic() < self._leave_at:
            runner.stop_all("its node was shut down", at_once=self._in_a_hurry)
            await _until(lambda: not capacity.in_use, 0.2)

    async def wind_up(self, holding: Callable[[], bool], sending: Callable[[], bool], lease: float) -> None:
        # Even in a hurry, or the runs just killed would keep their locks until another node comes.
        await _until(lambda: not holding(), _LEAST_TO_COMPLETE)
        # What cannot be stored within a lease is recovery's, as it would be anyway.
        await _until(lambda: not holding() or self._in_a_hurry, lease)
        await _until(lambda: not sending() or self._in_a_hurry, _TO_SEND_ALERTS)

    @property
    def _in_a_hurry(self) -> bool:
        return self._requests > _STOP_RUNS


async def _until(condition: Callable[[], bool], longest: float | None) -> None:
    started = time.monotonic()
    while not condition() and (longest is None or time.monotonic() - started < longest):
        await asyncio.sleep(0.02)
