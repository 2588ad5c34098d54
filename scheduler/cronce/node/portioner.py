"""Keeps one part's requests small enough for its link to MongoDB."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from cronce.model.portions import Portion
from cronce.store.connection import StoreError


class Portioner:
    def __init__(self, most: int) -> None:
        self._portion = Portion(most, most)

    @property
    def size(self) -> int:
        return self._portion.size

    @contextmanager
    def sending(self, weight: int) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except StoreError as error:
            if error.timeout:
                self._portion = self._portion.timed_out()
            raise
        self._portion = self._portion.sent(weight, time.monotonic() - began)
