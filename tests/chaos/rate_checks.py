"""`rate_limit`, held against the times of the jobs' first lines.

The limit is on when a supervisor begins a call. From then until its first line, the supervisor or the worker
is on a CPU or waits for one. So a start is excused by as much as the kernel says that those two were busy.
No fault is an excuse: none freezes a worker, and a node must renew its grant until its calls have begun.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter, itemgetter
from typing import NamedTuple

from tests.chaos.evidence import Conditions, Evidence, lanes, name_of
from tests.support.ledger import Entry

_SECONDS = {"s": 1, "m": 60, "h": 3600}


class Window(NamedTuple):
    """It ends at its last start."""

    limit: int
    starts: list[Entry]
    excused: int
    """Those that may have been begun before it."""

    @property
    def is_over(self) -> bool:
        return len(self.starts) - self.excused > self.limit


def windows_over_the_rate_limit(evidence: Evidence) -> Iterator[str]:
    for window in windows(evidence):
        if window.is_over:
            first, *_, last = window.starts
            took = last.time - first.time
            yield f"{len(window.starts)} starts in {took:.3f} s, from {name_of(first)} to {name_of(last)}"


def windows(evidence: Evidence) -> Iterator[Window]:
    limited = (span for span in evidence.spans if "rate_limit" in evidence.jobs[span.job])
    for job, spans in lanes(limited, lambda span: [span.job]).items():
        limit, unit = evidence.jobs[job]["rate_limit"].split("/")
        for end, last in enumerate(spans, 1):
            opened = last.time - _SECONDS[unit]
            starts = spans[bisect_right(spans, opened, key=attrgetter("time")) : end]
            excused = sum(_may_have_begun_by(evidence.conditions, span, opened) for span in starts)
            yield Window(int(limit), starts, excused)


def _may_have_begun_by(conditions: Conditions, span: Entry, time: float) -> bool:
    pids = span.pid, conditions.parents.get(span.pid)
    return sum(_busy(conditions.busy.get(pid, []), time, span.time) for pid in pids) >= span.time - time


def _busy(readings: list[tuple[float, float]], began: float, ended: float) -> float:
    """Between the readings on either side. A process starts from 0."""
    if not readings:
        return 0
    before = bisect_right(readings, began, key=itemgetter(0))
    after = min(bisect_left(readings, ended, key=itemgetter(0)), len(readings) - 1)
    return readings[after][1] - (readings[before - 1][1] if before else 0)
