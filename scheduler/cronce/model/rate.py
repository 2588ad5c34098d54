"""`rate_limit`: the most starts in any window. Each start counts until a whole window after it began."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from cronce.model.claim import Claim
from cronce.model.run import Kind

MOST_STARTS = 1_000_000_000
GOOD_FOR = 2.0
"""Seconds in which the starts of a grant must begin, unless it is renewed."""

_WINDOWS = {"s": 1, "m": 60, "h": 3600}
_TYPED = re.compile(
    r"([0-9]{1,12}) ?(?:/|per ) ?(s|sec|second|m|min|minute|h|hr|hour)", re.IGNORECASE | re.ASCII
)
_LONGEST_MARGIN = 0.25
_LOW = 64
"""Starts a second."""


class Rate(NamedTuple):
    starts: int
    unit: str

    def __str__(self) -> str:
        return f"{self.starts}/{self.unit}"

    @property
    def is_low(self) -> bool:
        return self.starts <= _LOW * _WINDOWS[self.unit]

    @property
    def counts_for(self) -> float:
        """Seconds. The margin is for the uneven time that a job takes from its launch to its first line."""
        window = _WINDOWS[self.unit]
        return window + min(window / 50, _LONGEST_MARGIN)

    @property
    def grain(self) -> float:
        """Starts are rounded up to this, so that they share entries, of which there are then few."""
        return _WINDOWS[self.unit] / 200


def parse_rate(text: str) -> Rate:
    if not (found := _TYPED.fullmatch(" ".join(text.split()))):
        raise ValueError(
            "must be a whole number for each second, minute or hour, as in 5/s, 100/m or 1000/h; "
            "there are no other windows, so write 0.5/s as 30/m"
        )
    if found[2] == "M":
        raise ValueError("M could be minutes or months; write m for minutes")
    if not 1 <= int(found[1]) <= MOST_STARTS:
        raise ValueError(f"must allow from 1 to {MOST_STARTS:,} starts; to allow none, use `cronce pause`")
    return Rate(int(found[1]), found[2][0].lower())


class Grant(NamedTuple):
    """Starts that count against the limit."""

    starts: int
    by: datetime
    """None of them began later, or will."""
    token: str | None = None
    """That of their claim, until its node has said when they began."""


def is_counted(claim: Claim) -> bool:
    """All that comes from the queue, and a message under a lock. Of a fan-out, only the items."""
    return not claim.on_lock or (claim.attempt.kind is Kind.MESSAGE and not claim.attempt.fans_out)


def wait_for_room(rate: Rate, grants: Iterable[Grant], now: float, lead: float = 0.0) -> float:
    """The seconds until one more may start, at the least, less the `lead` by which it can be granted sooner.

    A grant with a token may turn out to end sooner.
    """
    ends: Sequence[tuple[float, int]] = sorted(
        (min(each.by.timestamp() - (GOOD_FOR if each.token else 0), now + rate.grain), each.starts)
        for each in grants
        if each.by.timestamp() + rate.counts_for > now
    )
    over, wait = sum(starts for _, starts in ends) - rate.starts, 0.0
    for began, starts in ends:
        if over < 0:
            break
        over, wait = over - starts, max(began + rate.counts_for - lead - now, rate.grain)
    return wait


def wait_for_turn(rate: Rate, grants: Sequence[Grant], own: Grant) -> float:
    """The seconds from when a grant was made until it may be used. `grants` are all that counted then."""
    made = own.by.timestamp() - GOOD_FOR
    over, wait = sum(each.starts for each in grants) - rate.starts, 0.0
    for by, starts in sorted((each.by, each.starts) for each in grants if not each.token):
        if over <= 0:
            break
        over, wait = over - starts, by.timestamp() + rate.counts_for - made
    return wait
