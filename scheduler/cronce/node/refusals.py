"""One piece of work that fails for good must not hold up those behind it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from cronce.store.connection import StoreError
from cronce.store.failures import failure_of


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
