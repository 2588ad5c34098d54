"""Reading what the no-op jobs noted."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Start(NamedTuple):
    what: str
    slot: int
    time: float


class Starts:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        self._lines = self._counted_up_to = 0

    def count(self) -> int:
        """Cheap enough to poll while the contender shares the processor."""
        with self.path.open("rb") as file:
            file.seek(self._counted_up_to)
            fresh = file.read()
        self._counted_up_to += len(fresh)
        self._lines += fresh.count(b"\n")
        return self._lines

    def read(self) -> list[Start]:
        rows = map(str.split, self.path.read_text().split("\n")[:-1])
        return [Start(what, int(slot), float(time)) for what, slot, time in rows]


def tally(starts: Sequence[Start], expected: int) -> dict[str, int]:
    distinct = len({(start.what, start.slot) for start in starts})
    return {"doubled": len(starts) - distinct, "missing": max(expected - distinct, 0)}


def percentile(ascending: Sequence[float], share: float) -> float:
    return ascending[max(math.ceil(share * len(ascending)) - 1, 0)]
