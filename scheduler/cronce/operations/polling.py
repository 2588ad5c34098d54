"""Waiting for something to end, through an election."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from cronce.errors import CronceError
from cronce.store.connection import StoreError

T = TypeVar("T")

_LONGEST_OUTAGE = 60.0  # An election is over well within this.
_LONGEST_PAUSE = 0.5


async def until_ended(look: Callable[[], Awaitable[T | None]], what: str, timeout: float | None) -> T:
    """The first thing that `look` finds. A MongoDB that has never answered is not waited for."""
    started, pause = time.monotonic(), 0.02
    answered_at: float | None = None
    while True:
        try:
            if (found := await look()) is not None:
                return found
            answered_at = time.monotonic()
        except StoreError:
            if answered_at is None or time.monotonic() - answered_at > _LONGEST_OUTAGE:
                raise
        if timeout is not None and time.monotonic() - started > timeout:
            raise CronceError(f"{what} has not ended after {timeout:g}s; it goes on")
        await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))


async def patiently(step: Callable[[], Awaitable[T]]) -> T:
    """For a step that can be repeated, in an operation that MongoDB has answered so far."""
    started = time.monotonic()
    while True:
        try:
            return await step()
        except StoreError:
            if time.monotonic() - started > _LONGEST_OUTAGE:
                raise
        await asyncio.sleep(_LONGEST_PAUSE)
