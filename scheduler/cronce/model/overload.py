"""More slots are due than can start. Then the jobs form a line, in which the longest waiting goes first."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cronce.model.lock import DueLock, Status
from cronce.schedule import turns
from cronce.schedule.catchup import NEVER, SlotRules

CROWD = 64
"""Fewer jobs than this can be dealt with slot by slot, however late they are."""
_MEMORY = 2.0
_CALM_FOR = 5.0
_LASTING = 2.0
_OUTAGE = 10.0
_LONG_WAIT = 1.0
# Longer than a node takes over a portion, or the others would all help it with its last one.
_LEAST_STEP = 1.5
_RECORD_AFTER = 15.0

_Placed = tuple[float, int, DueLock]


@dataclass(frozen=True, slots=True)
class Strain:
    """One node's view of whether it keeps up."""

    since: float | None = None
    """From when its jobs have been in line."""
    felt_at: float = NEVER
    late: Mapping[str, float] = field(default_factory=dict)
    """The jobs that have just been found behind, and when."""

    def finding_late(self, jobs: Iterable[str], now: float) -> "Strain":
        late = {job: at for job, at in self.late.items() if at > now - _MEMORY} | dict.fromkeys(jobs, now)
        return self.felt(now) if len(late) > CROWD else replace(self, late=late)

    def felt(self, now: float) -> "Strain":
        after_an_outage = now > self.felt_at + _OUTAGE and not self.is_overload
        return Strain(now if self.since is None or after_an_outage else self.since, now)

    def eased(self, now: float) -> "Strain":
        return Strain() if now > self.felt_at + _CALM_FOR else self

    @property
    def is_overload(self) -> bool:
        """Catching up after an outage forms a line too, but a brief one."""
        return self.since is not None and self.felt_at > self.since + _LASTING


class Standing(NamedTuple):
    """How a node stands to a job that owes a slot."""

    lock: DueLock
    rules: SlotRules
    rank: int
    can_run: bool
    runs_it: bool


class Line(NamedTuple):
    """What one node is to look at, each list in order."""

    busy: list[DueLock]
    """A run is under way, so `overlap` decides."""
    to_start: list[DueLock]
    to_record: list[DueLock]
    """They will not start soon, and history should say so meanwhile."""
    long_waits: int


def form_line(standings: Iterable[Standing], step: float, now: float) -> Line:
    """Another node's job comes later by as much as that node is given for its turn."""
    to_start: list[_Placed] = []
    to_record: list[_Placed] = []
    busy, long_waits = [], 0
    for number, standing in enumerate(standings):
        lock, rules, rank, can_run, _ = standing
        arrived, leeway = lock.next_slot + rules.delay, turns.wait(rank, step=max(step, _LEAST_STEP))
        if arrived > now:
            continue
        if lock.status is not Status.IDLE:
            if _judges_overlap(standing, its_turn=arrived + leeway <= now):
                busy.append(lock)
            continue
        if could_start := can_run and not lock.paused and lock.free_at <= now:
            # A job with a backlog owes old slots, and yet has just had its turn.
            waiting_since = max(lock.waiting_since + rules.delay, lock.free_at)
            long_waits += now - waiting_since > _LONG_WAIT
            if waiting_since + leeway <= now:
                to_start.append((waiting_since + leeway, _among_equals(number, rank), lock))
        if arrived + leeway + (_RECORD_AFTER if could_start else 0) <= now:
            to_record.append((arrived + leeway, number, lock))
    return Line(busy, _in_order(to_start), _in_order(to_record), long_waits)


def _judges_overlap(standing: Standing, *, its_turn: bool) -> bool:
    """Only the owner knows whether a run is still going."""
    any_node_may = standing.lock.status is Status.WAITING or standing.rules.overlap == "replace"
    return standing.runs_it or (any_node_may and its_turn)


def _among_equals(number: int, rank: int) -> int:
    """A node helps from the far end of another's share, so that the two meet as late as can be."""
    return -number if rank else number


def _in_order(placed: list[_Placed]) -> list[DueLock]:
    return [lock for _, _, lock in sorted(placed, key=lambda each: each[:2])]
