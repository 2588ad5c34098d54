"""Which slots each key had, by the application's own log of its calls.

A call takes effect at some moment from its first try until it returns. A slot that arrives meanwhile may
belong to the old timing, to the new one, or to neither.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from tests.chaos.evidence import Call, Evidence, Timing, handed_back

Key = tuple[str, str]
"""With its job."""


class Reign(NamedTuple):
    """One timing of a key, from the call that set it until the one that moved or removed it."""

    timing: Timing
    calls: list[Call]
    """The first set it. The others sent it again, perhaps with another payload."""
    ended_by: Call | None

    @property
    def certain_until(self) -> float:
        return self.ended_by.sent if self.ended_by else math.inf

    def certain_slots(self, until: float) -> list[float]:
        """A single slot counts even if it was set in the past."""
        (step, offset, at), since = self.timing, self.calls[0].returned
        if since == math.inf:
            return []
        until = min(until, self.certain_until)
        if at is not None:
            return [at] if at <= until else []
        after = math.floor(since) + 1
        return list(range(after + ((offset or 0) - after) % step, math.floor(until) + 1, step))

    def may_have(self, slot: float) -> bool:
        step, offset, at = self.timing
        fits = slot == at if at is not None else slot % step == (offset or 0) and slot > self.calls[0].sent
        return fits and (self.ended_by is None or slot <= self.ended_by.returned)

    def may_give(self, slot: float, version: int) -> bool:
        """A slot that is due may get a newer payload, and none gets one that had been replaced."""
        replaced = (each for each in self.calls if each.version > version and each.returned < slot)
        return (
            self.may_have(slot) and any(each.version == version for each in self.calls) and not any(replaced)
        )


def reigns(evidence: Evidence) -> dict[Key, list[Reign]]:
    found = defaultdict(list)
    for key, calls in _by_key(evidence).items():
        alike = [list(same) for _, same in groupby(calls, key=lambda call: call.timing)]
        for same, following in pairwise([*alike, [None]]):
            if timing := same[0].timing:
                found[key].append(Reign(timing, same, following[0]))
    return found


def deeds(evidence: Evidence) -> Iterator[tuple[str, Call]]:
    """Each call, after a word for what it did to its key."""
    for calls in _by_key(evidence).values():
        for earlier, call in pairwise([None, *calls]):
            if call.timing is None:
                yield "removed", call
            elif earlier is None or earlier.timing is None:
                yield "added", call
            elif call.timing != earlier.timing:
                yield "moved", call
            else:
                yield "sent again" if call.version == earlier.version else "given another payload", call


def fates(evidence: Evidence) -> dict[Key, dict[float, list[dict]]]:
    """The records that say what first became of each slot. An attempt that was handed back says nothing."""
    records = [each for each in evidence.history if each["job"] in evidence.keyed and not handed_back(each)]
    first: dict[tuple, int] = {}
    for record in records:
        if record["attempt"]:
            slot = record["job"], record["key"], record["slot"]
            first[slot] = min(record["attempt"], first.get(slot, math.inf))
    found = defaultdict(lambda: defaultdict(list))
    for record in records:
        if record["attempt"] in (0, first.get((record["job"], record["key"], record["slot"]))):
            for slot in _slots_of(record):
                found[record["job"], record["key"]][slot].append(record)
    return found


def _slots_of(record: dict) -> list[float]:
    """Each of the storm's timings has one step."""
    first, count = record["slot"].timestamp(), record["count"]
    if count == 1:
        return [first]
    step = (record["last_slot"].timestamp() - first) / (count - 1)
    return [first + n * step for n in range(count)]


def _by_key(evidence: Evidence) -> dict[Key, list[Call]]:
    found = defaultdict(list)
    for call in evidence.calls:
        found[call.job, call.key].append(call)
    return found
