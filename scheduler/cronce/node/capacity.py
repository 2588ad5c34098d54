"""The node's places: one for each call under way, or about to be claimed for."""

from collections.abc import Callable
from typing import Self


class Place:
    __slots__ = ("_free",)

    def __init__(self, free: Callable[[], None]) -> None:
        self._free: Callable[[], None] | None = free

    def give_back(self) -> None:
        free, self._free = self._free, None
        if free is None:
            raise RuntimeError("a place was given back twice")
        free()


class Places:
    """Places that have been taken. Leaving the `with` gives back those that were not handed on."""

    def __init__(self, places: list[Place]) -> None:
        self._places = places

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_back()

    def hand_on(self) -> Place:
        return self._places.pop()

    def split(self, count: int) -> "Places":
        return Places([self.hand_on() for _ in range(count)])

    def give_back(self, count: int | None = None) -> None:
        """By default, all that are left."""
        for _ in range(len(self._places) if count is None else count):
            self.hand_on().give_back()


class Capacity:
    def __init__(self, limit: Callable[[], int], freed: Callable[[], None]) -> None:
        self._limit, self._freed = limit, freed
        self._in_use = 0

    @property
    def in_use(self) -> int:
        return self._in_use

    @property
    def room(self) -> int:
        return max(0, self._limit() - self._in_use)

    def take(self, count: int) -> Places:
        """Look at `room` first, with no `await` between. Only a lock that is already held may exceed it."""
        self._in_use += count
        return Places([Place(self._free) for _ in range(count)])

    def _free(self) -> None:
        self._in_use -= 1
        self._freed()
