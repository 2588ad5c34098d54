"""One piece of work that fails for good must not hold up those behind it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TypeVar

from cronce.store.connection import StoreError
from cronce.store.failures import failure_of

T = TypeVar("T")

_AT_ONCE = 16


def is_passing(error: Exception) -> bool:
    """An outage would explain it, so the next piece of work would meet it too."""
    return isinstance(error, StoreError) and failure_of(error).passing


class Refusals:
    """Leaving the `with` raises the first that was put off."""

    def __init__(self) -> None:
        self._first: Exception | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._first and not failure:
            raise self._first

    @contextmanager
    def put_off(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if is_passing(error):
                raise
            self._first = self._first or error


async def halving(values: Sequence[T], write: Callable[[Sequence[T]], Awaitable[None]]) -> None:
    """Writes them together if it can, and else in halves. What is refused even alone raises, at the end."""
    try:
        await write(values)
    except Exception as error:
        if is_passing(error) or len(values) == 1:
            raise
        with Refusals() as refusals:
            for half in (values[: len(values) // 2], values[len(values) // 2 :]):
                with refusals.put_off():
                    await halving(half, write)


async def side_by_side(work: Callable[[T], Awaitable[object]], values: Sequence[T]) -> None:
    """Several at once, in order, since in series each would add its round trips to the wait of the rest.

    A passing failure begins no more of them. Whatever has failed raises once all have ended.
    """
    waiting = iter(values)

    async def work_through(refusals: Refusals) -> None:
        try:
            for value in waiting:
                with refusals.put_off():
                    await work(value)
        except Exception:
            deque(waiting, maxlen=0)
            raise

    with Refusals() as refusals:
        if len(values) < 2:
            return await work_through(refusals)
        lanes = [work_through(refusals) for _ in values[:_AT_ONCE]]
        for failure in await asyncio.gather(*lanes, return_exceptions=True):
            if failure:
                raise failure
