"""Making it safe, on Python 3.11, to cancel a call to MongoDB.

There `asyncio.wait_for` waits in a second task. A cancellation can orphan that task, which then takes the
driver's lock and keeps it, so the client hangs for good. And one that comes just as the task ends is dropped,
so a Ctrl-C or a timeout does nothing.
"""

import asyncio
import sys
from collections.abc import Awaitable
from types import SimpleNamespace
from typing import TypeVar

from pymongo import lock, network_layer, pool_shared

T = TypeVar("T")


async def _wait_for(waiting: Awaitable[T], timeout: float | None) -> T:
    """That of Python 3.12."""
    async with asyncio.timeout(timeout):
        return await waiting


def make_safe() -> None:
    if sys.version_info < (3, 12):
        vars(lock)["wait_for"] = _wait_for
        # The driver gets its own view of asyncio: an application that embeds us keeps the real one.
        mended = SimpleNamespace(**vars(asyncio) | {"wait_for": _wait_for})
        for module in (network_layer, pool_shared):
            vars(module)["asyncio"] = mended
