"""Counts of the attempts that end on this node. The node's loop writes them, and a scrape copies them."""

from bisect import bisect_left
from collections import Counter

from cronce.model.claim import Claim
from cronce.model.run import Ending, Kind, RunState
from cronce.schedule.turns import jitter

MOST_NAMED_JOBS = 1000
UNNAMED = "(others)"
"""No job can have this name."""

_DELAYS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)
_DURATIONS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 14400, 86400)


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds, self.counts, self.sum = bounds, [0] * (len(bounds) + 1), 0.0

    def add(self, seconds: float) -> None:
        seconds = max(seconds, 0.0)
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.sum += seconds


class Tally:
    def __init__(self) -> None:
        self.lateness, self.task_wait = Histogram(_DELAYS), Histogram(_DELAYS)
        self.durations = Histogram(_DURATIONS)
        self.by_state: Counter[RunState] = Counter()
        self.by_job: Counter[tuple[str, RunState]] = Counter()
        self.last_duration: dict[str, float] = {}
        self._named: set[str] = set()

    def observe(self, claim: Claim, ending: Ending) -> None:
        if len(self._named) < MOST_NAMED_JOBS:
            self._named.add(claim.job)
        named, state, started = claim.job in self._named, ending.state, ending.started_at
        self.by_state[state] += 1
        self.by_job[claim.job if named else UNNAMED, state] += 1
        if started is None or state is RunState.LOST:
            return
        seconds = (ending.finished_at - started).total_seconds()
        self.durations.add(seconds)
        if named:
            self.last_duration[claim.job] = seconds
        if claim.ready_at and not claim.on_lock:
            self.task_wait.add((started - claim.ready_at).total_seconds())
        elif claim.attempt.kind is Kind.SLOT and claim.attempt.number == 1:
            delay = jitter(claim.job, longest) if (longest := claim.spec.jitter) else 0
            self.lateness.add((started - claim.slot).total_seconds() - delay)
