"""Leaving a line of work to the node whose turn it is, for as long as its front keeps moving."""

from collections.abc import Hashable
from typing import NamedTuple


class Sighting(NamedTuple):
    front: Hashable
    since: float
    """When it was due, or was first seen if that is later. In a backlog all are old."""


def sight(earlier: Sighting | None, front: Hashable, due: float, now: float) -> Sighting:
    return earlier if earlier and earlier.front == front else Sighting(front, max(due, now))
