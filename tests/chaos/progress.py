"""Work that is due starts within `PATIENCE` seconds, unless excuses.py has a reason for it to wait.

While MongoDB is slow, the seconds stretch in proportion.
Only the ledger counts as proof of work, so it makes no difference what history calls a slot that did not run.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from tests.chaos.evidence import Evidence, fan_out_of, groups_of
from tests.chaos.excuses import Excuses, slowness
from tests.chaos.periods import Period, Periods
from tests.support.ledger import Entry

# Time for the turns of three struck nodes and a slow start. Any longer, and a burst could be missed unseen.
PATIENCE = 5
# From a run's last line in the ledger until its lock is free. A slot that arrives meanwhile is skipped.
_TO_WIND_UP = 2


class Verdict(NamedTuple):
    what: str
    due: float
    owed: bool
    """Nothing would have excused it for not starting."""
    idle: Period | None
    """When it should have started, and did not."""


def slots(evidence: Evidence) -> Iterator[Verdict]:
    """A slot need not start itself while its job is running: `overlap` decides that."""
    excuses, alive = Excuses(evidence), _signs_of_life(evidence)
    stretch = cache(partial(slowness, evidence.conditions))
    fan_out = {span.job for span in evidence.spans if evidence.kind(span) == "item"}
    for job in evidence.scheduled:
        keys, excused = evidence.jobs[job], excuses.of(job)
        before, after = _TO_WIND_UP + _seconds(keys, "drift_guard"), PATIENCE + _seconds(keys, "jitter")
        if job in fan_out:  # Listing the items and seeing that all have ended each wait for a node too.
            before, after = before + PATIENCE, after + PATIENCE
        for slot in evidence.slots(job):
            window = slot - before * stretch(slot), slot + after * stretch(slot)
            owed = not excused.meets(*window)
            idle = owed and not alive[job].meets(*window)
            yield Verdict(f"{job} at {slot}", slot, owed, (slot, window[1]) if idle else None)


def tasks(evidence: Evidence) -> Iterator[Verdict]:
    """Messages, items and followers: before the first attempt, and after each that was not the last."""
    excuses, alive = Excuses(evidence), _signs_of_life(evidence)
    stretch = partial(slowness, evidence.conditions)

    @cache
    def excused(job: str, node: str | None) -> Periods:
        return excuses.of(job) | (excuses.of_work_kept_for(node) if node else Periods())

    @cache
    def excused_or_in_line(job: str, node: str | None, line: object) -> Periods:
        return excused(job, node) | alive[line]

    for task in _tasks(evidence):
        job, keys = task.work[0], evidence.jobs[task.work[0]]
        line = task.group or (job if {"max_parallel", "after"} & set(keys) else None)
        may_wait = excused_or_in_line(job, task.kept_for, line)
        patience = PATIENCE * (2 if "after" in keys else 1)  # First a node has to end the fan-out.
        gaps = (gap for wait in task.waits(evidence.ended) for gap in may_wait.gaps(*wait))
        idle = next((gap for gap in gaps if gap[1] - gap[0] > patience * stretch(gap[0])), None)
        due_by = task.due + patience * stretch(task.due)
        owed = bool(idle) or not excused(job, task.kept_for).meets(task.due, due_by)
        yield Verdict(" ".join(map(str, task.work)), task.due, owed, idle)


class _Task(NamedTuple):
    work: tuple
    due: float
    attempts: list[Entry]
    group: tuple | None = None
    kept_for: str | None = None
    still_waits: bool = False

    def waits(self, until: float) -> Iterator[Period]:
        since = self.due
        for attempt in self.attempts:
            yield since, attempt.time
            since = attempt.last_alive
        if self.still_waits:
            yield since, until


def _tasks(evidence: Evidence) -> Iterator[_Task]:
    """An item is due once any of its fan-out has started, and a follower once the last has ended."""
    attempts, items = defaultdict(list), defaultdict(list)
    for span in sorted(evidence.spans, key=lambda span: span.time):
        for work in evidence.works(span):
            attempts[work].append(span)
        if evidence.kind(span) == "item":
            items[fan_out_of(span)].append(span)
    for work, receipt in evidence.acknowledged.items():
        spans, group = attempts.get(work, []), receipt.group and ("group", work[0], receipt.group)
        over = receipt.task in evidence.set_aside or any(span.ended for span in spans)
        yield _Task(work, receipt.time, spans, group, still_waits=not over)
    nodes = {record["run_id"]: record["node"] for record in evidence.history}
    for work, spans in attempts.items():
        kind, parent = evidence.kind(spans[0]), work[1]
        if kind == "item":
            yield _Task(work, items[parent][0].time, spans)
        elif kind == "follower" and items[parent]:
            kept_for = nodes.get(parent) if evidence.jobs[work[0]].get("same_node") else None
            yield _Task(work, max(item.last_alive for item in items[parent]), spans, kept_for=kept_for)


def _signs_of_life(evidence: Evidence) -> dict[object, Periods]:
    """By job, and by ordered group."""
    found = defaultdict(list)
    for span in evidence.spans:
        for line in (span.job, *groups_of(span)):
            found[line].append((span.time, span.last_alive))
    return defaultdict(Periods, {line: Periods(periods) for line, periods in found.items()})


def _seconds(keys: dict, key: str) -> float:
    return float(keys.get(key, "0s").removesuffix("s"))
