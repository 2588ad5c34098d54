"""Loops that sleep until they are woken, or until it is time to look anyway."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn

from cronce.node.log import Log

_AFTER_AN_ERROR = 0.25


class Signal:
    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def wake(self, after: float = 0.0) -> None:
        if after <= 0:
            self._event.set()
            return
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + after:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(after, self._ring)

    async def wait(self, longest: float) -> None:
        self.wake(longest)
        await self._event.wait()
        self._event.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _ring(self) -> None:
        self._timer = None
        self._event.set()


class Routines:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, coroutine: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._done)

    def repeat(
        self,
        step: Callable[[], Awaitable[object]],
        every: float | Callable[[], float],
        signal: Signal | None = None,
        rest: float = 0.0,
    ) -> None:
        """`rest` is the least pause, in which reasons to wake can gather."""
        self.spawn(self._repeat(step, every if callable(every) else lambda: every, signal or Signal(), rest))

    async def close(self) -> None:
        while self._tasks:  # Again, since the driver can swallow a cancellation.
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=0.2)

    async def _repeat(
        self, step: Callable[[], Awaitable[object]], every: Callable[[], float], signal: Signal, rest: float
    ) -> NoReturn:
        while True:
            try:
                await step()
            except Exception as error:
                self._log.trouble(error)
                await asyncio.sleep(_AFTER_AN_ERROR)
                signal.wake(1)
            await asyncio.sleep(rest)
            await signal.wait(every())

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._log.trouble(error)
