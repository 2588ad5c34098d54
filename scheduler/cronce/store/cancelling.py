"""Making it safe, on Python 3.11, to cancel a call that waits for a primary.

There `asyncio.wait_for` waits in a second task, which a cancellation can orphan. The orphan takes the
driver's lock and keeps it, so the client hangs for good, and so does a node that is told to stop.
"""

import asyncio
import sys
from collections.abc import Awaitable
from typing import TypeVar

from pymongo import lock

T = TypeVar("T")


async def _wait_for(waiting: Awaitable[T], timeout: float | None) -> T:
    """That of Python 3.12."""
    async with asyncio.timeout(timeout):
        return await waiting


def make_safe() -> None:
    if sys.version_info < (3, 12):
        vars(lock)["wait_for"] = _wait_for
