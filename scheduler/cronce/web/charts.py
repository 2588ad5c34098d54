"""The geometry of the dashboard's charts, in percentages, so that they fit any width."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronce.model.run import FAILURES, RunBrief
from cronce.text import counted, duration, utc

_ROUND_SECONDS = (
    *(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200),
)
_MOST_ROWS = 10
_THINNEST = 0.45
_FEWEST_PLACES = 20


class Tick(NamedTuple):
    at: float
    label: str


class Bar(NamedTuple):
    run: RunBrief
    x: float
    width: float
    height: float = 100


class Row(NamedTuple):
    label: str
    job: str | None
    """None where several jobs share the row."""
    bars: list[Bar]


def seconds_of(run: RunBrief, now: datetime) -> float | None:
    """So far, if it is still going."""
    if run.started_at is None:
        return None
    return max(0.0, ((run.finished_at or now) - run.started_at).total_seconds())


def _step(span: float, most: int) -> float:
    days = math.ceil(span / most / 86400) * 86400
    return next((step for step in _ROUND_SECONDS if span / step <= most), days)


def durations(runs: Sequence[RunBrief], now: datetime) -> tuple[list[Bar], list[Tick]]:
    """A column for each run, the newest on the right. A tick's place is counted from the top."""
    timed = [(run, seconds) for run in runs if (seconds := seconds_of(run, now)) is not None]
    if not timed:
        return [], []
    longest = max(0.001, *(seconds for _, seconds in timed))
    step = _step(longest, 4)
    steps = math.ceil(longest / step)
    place = 100 / max(len(timed), _FEWEST_PLACES)
    bars = [
        Bar(run, 100 - (n + 0.87) * place, place * 0.74, max(1.5, 100 * seconds / (steps * step)))
        for n, (run, seconds) in enumerate(timed)
    ]
    return bars, [Tick(100 - 100 * n / steps, duration(n * step) if n else "0") for n in range(steps + 1)]


def time_ticks(since: datetime, until: datetime, zone: ZoneInfo) -> list[Tick]:
    """At round times of that zone."""
    span = (until - since).total_seconds()
    step, offset = _step(span, 5), (since.astimezone(zone).utcoffset() or timedelta()).total_seconds()
    start = since.timestamp() + offset
    form = "%H:%M:%S" if step < 60 else "%H:%M" if span <= 86400 else "%m-%d %H:%M"
    ticks = [
        Tick(100 * (n * step - start) / span, utc(n * step - offset).astimezone(zone).strftime(form))
        for n in range(math.ceil(start / step), math.floor((start + span) / step) + 1)
    ]
    return [tick for tick in ticks if 3 < tick.at < 96]


def lanes(runs: Sequence[RunBrief], since: datetime, until: datetime) -> dict[str, list[Row]]:
    """For each node, a row for each job. Where there are many, those with trouble keep theirs."""
    span = (until - since).total_seconds()
    by_node: dict[str, dict[str, list[Bar]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.node is None or run.started_at is None:
            continue
        left = max(0.0, 100 * (run.started_at - since).total_seconds() / span)
        right = min(100.0, 100 * ((run.finished_at or until) - since).total_seconds() / span)
        bar = Bar(run, min(left, 100 - _THINNEST), max(right - left, _THINNEST))
        by_node[run.node][run.job].append(bar)
    return {node: _rows(jobs) for node, jobs in by_node.items()}


def _went_wrong(bar: Bar) -> bool:
    return bar.run.state in FAILURES


def _rows(jobs: dict[str, list[Bar]]) -> list[Row]:
    ranked = sorted(jobs, key=lambda job: (not any(map(_went_wrong, jobs[job])), job))
    own = ranked if len(ranked) <= _MOST_ROWS else ranked[: _MOST_ROWS - 1]
    rows = [Row(job, job, jobs[job]) for job in sorted(own)]
    if others := ranked[len(own) :]:
        rows.append(Row(counted(len(others), "other job"), None, [b for job in others for b in jobs[job]]))
    for row in rows:
        row.bars.sort(key=_went_wrong)  # Drawn last, a failure is never covered.
    return rows
