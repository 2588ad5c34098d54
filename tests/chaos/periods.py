"""Stretches of time, as a set."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

Period = tuple[float, float]


class Periods:
    def __init__(self, periods: Iterable[Period] = ()) -> None:
        self._merged: list[Period] = []
        for began, ended in sorted(period for period in periods if period[0] <= period[1]):
            if self._merged and began <= self._merged[-1][1]:
                began, earlier_end = self._merged.pop()
                ended = max(ended, earlier_end)
            self._merged.append((began, ended))

    def __iter__(self) -> Iterator[Period]:
        return iter(self._merged)

    def __or__(self, other: "Periods") -> "Periods":
        return Periods([*self, *other])

    def __and__(self, other: "Periods") -> "Periods":
        return Periods(part for period in self for part in other.within(*period))

    def within(self, began: float, ended: float) -> Iterator[Period]:
        """The parts from `began` until just before `ended`."""
        for position in range(bisect_left(self._merged, began, key=lambda each: each[1]), len(self._merged)):
            first, last = self._merged[position]
            if first >= ended:
                return
            yield max(first, began), min(last, ended)

    def meets(self, began: float, ended: float) -> bool:
        return any(self.within(began, ended))

    def gaps(self, began: float, ended: float) -> Iterator[Period]:
        for first, last in [*self.within(began, ended), (ended, ended)]:
            if first > began:
                yield began, first
            began = last
