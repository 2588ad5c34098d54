"""Work that is due starts within `PATIENCE` seconds, unless excuses.py has a reason for it to wait.

While MongoDB is slow, the seconds stretch in proportion.
Only the ledger counts as proof of work, so it makes no difference what history calls a slot that did not run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from tests.chaos.evidence import Evidence, fan_out_of, groups_of, in_company, key_of, lanes
from tests.chaos.excuses import Excuses, slowness
from tests.chaos.joins import meetings
from tests.chaos.keys import reigns
from tests.chaos.periods import Period, Periods
from tests.support.ledger import Entry

# Time for the turns of three struck nodes and a slow start. Any longer, and a burst could be missed unseen.
PATIENCE = 5
# From a run's last line in the ledger until its lock is free. A slot that arrives meanwhile is skipped.
_TO_WIND_UP = 2
# No run ends at a slot that is skipped or missed, so its joins are decided when a node next looks.
_TO_NOTICE_A_PASS = 12
# What a node decided about a key's slot is left to it for 2 s. The others find it at their next poll.
_TO_TAKE_OVER = 3
# A key that waits for its last run is looked at again after a quarter of that run's age, or this at most.
_LONGEST_REST = 30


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


def firings(evidence: Evidence) -> Iterator[Verdict]:
    """A key's slot need not start itself while that key is running, or if it is soon moved or removed."""
    excuses, alive = Excuses(evidence), _signs_of_life(evidence)
    stretch = cache(partial(slowness, evidence.conditions))

    @cache
    def excused(job: str) -> Periods:
        found = excuses.of(job)
        watched = found.within(evidence.began, evidence.ended)
        return found | Periods((b, b + min((b - a) / 4, _LONGEST_REST)) for a, b in watched)

    for key, of_key in reigns(evidence).items():
        for reign in of_key:
            for slot in reign.certain_slots(evidence.ended):
                due = max(slot, reign.calls[0].returned)
                # One that was set in the past may have run before the call returned.
                since = max(slot, reign.calls[0].sent) - _TO_WIND_UP * stretch(due)
                window = since, due + (PATIENCE + _TO_TAKE_OVER) * stretch(due)
                owed = window[1] < reign.certain_until and not excused(key[0]).meets(*window)
                idle = owed and not alive[key].meets(*window)
                yield Verdict(f"{'/'.join(key)} at {slot}", due, owed, (due, window[1]) if idle else None)


def tasks(evidence: Evidence) -> Iterator[Verdict]:
    """Messages, items and followers: before the first attempt, and after each that was not the last."""
    return _judge(evidence, _tasks(evidence))


def joins(evidence: Evidence) -> Iterator[Verdict]:
    """From the end of the last step before it, until it starts or history has it."""
    return _judge(evidence, _joins(evidence))


def left_waiting(verdicts: Iterable[Verdict]) -> Iterator[str]:
    for what, _, _, idle in verdicts:
        if idle:
            yield f"{what} did not start in the {idle[1] - idle[0]:.1f} s from {idle[0]:.1f}"


def _judge(evidence: Evidence, waiting: Iterable["_Task"]) -> Iterator[Verdict]:
    excuses, alive = Excuses(evidence), _signs_of_life(evidence)
    stretch = partial(slowness, evidence.conditions)

    @cache
    def excused(job: str, node: str | None) -> Periods:
        found = excuses.of(job)
        for ancestor in evidence.ancestors(job):
            if "for_each" not in evidence.jobs[ancestor]:  # The node that ran it may have yet to say so.
                found |= excuses.of(ancestor)
        return found | (excuses.of_work_kept_for(node, job) if node else Periods())

    @cache
    def excused_or_in_line(job: str, node: str | None, line: object) -> Periods:
        return excused(job, node) | alive[line]

    for task in waiting:
        job, keys = task.work[0], evidence.jobs[task.work[0]]
        line = task.group or (job if {"max_parallel", "after", "rate_limit"} & set(keys) else None)
        may_wait = excused_or_in_line(job, task.kept_for, line)
        patience = PATIENCE * (2 if "after" in keys else 1) + task.grace  # First its parent has to be ended.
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
    waited_until: float | None = None
    """For one that was dealt with, and never started."""
    grace: float = 0

    def waits(self, until: float) -> Iterator[Period]:
        since = self.due
        for attempt in self.attempts:
            yield since, attempt.time
            since = attempt.last_alive
        if self.still_waits or self.waited_until:
            yield since, self.waited_until or until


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
    ends = {span.run_id: span.ended for span in evidence.spans}
    for work, spans in attempts.items():
        kind, parent = evidence.kind(spans[0]), work[1]
        if kind == "item":
            kept_for = spans[0].node if evidence.on_each_node(work[0]) else None
            yield _Task(work, items[parent][0].time, spans, kept_for=kept_for)
        elif kind == "follower" and items[parent]:
            kept_for = nodes.get(parent) if evidence.jobs[work[0]].get("same_node") else None
            yield _Task(work, max(item.last_alive for item in items[parent]), spans, kept_for=kept_for)
        elif kind == "follower" and ends.get(parent):
            yield _Task(work, ends[parent], spans)


def _joins(evidence: Evidence) -> Iterator[_Task]:
    for meeting in meetings(evidence):
        if meeting.settled and meeting.owed:
            work, join = (meeting.job, meeting.slot), meeting.join
            due = max(step.over_at for step in meeting.before.values())
            grace = _TO_NOTICE_A_PASS if any(step.passed for step in meeting.before.values()) else 0
            decided_at = None if join.starts else join.over_at
            yield _Task(
                work, due, join.starts, still_waits=not join.starts, waited_until=decided_at, grace=grace
            )


def _signs_of_life(evidence: Evidence) -> dict[object, Periods]:
    """By job, key and group. A job whose runs may overlap counts only as it starts one, or is full."""
    found = defaultdict(list)
    for span in evidence.spans:
        key = [key_of(span)] if evidence.kind(span) == "firing" else []
        for line in (span.job, *key, *groups_of(span)):
            found[line].append((span.time, span.time if evidence.may_overlap(span.job) else span.last_alive))
    for job, spans in lanes(evidence.spans, lambda span: [span.job] * evidence.may_overlap(span.job)).items():
        for span, living in in_company(spans):
            if len(living) + 1 >= evidence.jobs[job]["max_parallel"]:
                found[job].append((span.time, min(each.last_alive for each in (span, *living))))
    return defaultdict(Periods, {line: Periods(periods) for line, periods in found.items()})


def _seconds(keys: dict, key: str) -> float:
    return float(keys.get(key, "0s").removesuffix("s"))
