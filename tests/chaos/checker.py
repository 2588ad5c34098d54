"""Counts broken promises. It reads what the jobs wrote and the history, and uses none of Cronce's code."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from tests.support.ledger import Entry


@dataclass
class Evidence:
    jobs: dict[str, dict]
    """As declared."""
    spans: list[Entry]
    history: list[dict]
    began: float
    ended: float
    """Whatever fell due from `began` until then must have been dealt with."""
    acknowledged: dict[tuple[str, str], str] = field(default_factory=dict)
    set_aside: set[str] = field(default_factory=set)

    def slots(self, job: str) -> range:
        every = self.jobs[job]["every"]
        return range((int(self.began) // every + 1) * every, int(self.ended) + 1, every)

    @property
    def scheduled(self) -> list[str]:
        return [name for name, keys in self.jobs.items() if "every" in keys]

    def kind(self, span: Entry) -> str:
        keys = self.jobs[span.job]
        if "for_each" in keys:
            return "item"
        return "slot" if "every" in keys else "follower" if "after" in keys else "message"

    def works(self, span: Entry) -> list[tuple]:
        """What a start was an attempt at. A batch is several."""
        return {
            "slot": lambda: [(span.job, span.slot)],
            "item": lambda: [(span.job, _parent_of(span), _item(span))],
            "follower": lambda: [(span.job, span.parent["run_id"])],
            "message": lambda: [(span.job, message["key"]) for message in _messages(span)],
        }[self.kind(span)]()

    def fenced(self, span: Entry) -> list[tuple]:
        """What it must have to itself: a job's lock, or a task."""
        return [(span.job,)] if self.kind(span) in ("slot", "follower") else self.works(span)


def double_starts(evidence: Evidence) -> Iterator[str]:
    succeeded = {record["run_id"] for record in evidence.history if record["state"] == "succeeded"}
    for work, spans in _lanes(evidence.spans, evidence.works).items():
        keys = evidence.jobs[work[0]]
        may_repeat = (
            keys.get("retries") or keys.get("on_lost") or evidence.kind(spans[0]) in ("message", "item")
        )
        for earlier, later in pairwise(spans):
            # A batch is told the run id of its first message, so that alone must differ.
            numbered = later.run_id != earlier.run_id if "batch" in keys else later.attempt > earlier.attempt
            settled = "batch" not in keys and earlier.run_id in succeeded
            if not (may_repeat and numbered) or settled:
                yield f"{_name(earlier)}, then {_name(later)}"


def early_starts(evidence: Evidence) -> Iterator[str]:
    for span in evidence.spans:
        if evidence.kind(span) == "slot" and span.lateness < 0:
            yield f"{_name(span)} was {-span.lateness:.3f} s early"


def overlaps(evidence: Evidence) -> Iterator[str]:
    def exclusive(span: Entry) -> list[tuple]:
        shared = evidence.jobs[span.job].get("lock")
        return [("lock", shared)] if shared else _groups(span) or evidence.fenced(span)

    for spans in _lanes(evidence.spans, exclusive).values():
        longest = spans[0]
        for span in spans[1:]:
            if span.time < longest.last_alive:
                yield f"{_name(span)} met {_name(longest)} for {longest.last_alive - span.time:.3f} s"
            longest = max(longest, span, key=lambda each: each.last_alive)


def tokens_gone_down(evidence: Evidence) -> Iterator[str]:
    alone = (span for span in evidence.spans if "batch" not in evidence.jobs[span.job])
    for spans in _lanes(alone, evidence.fenced).values():
        for earlier, later in pairwise(spans):
            if later.fence <= earlier.fence:
                yield f"{_name(earlier)} had {earlier.fence}, then {_name(later)} had {later.fence}"


def slots_unaccounted_for(evidence: Evidence) -> Iterator[str]:
    scheduled = set(evidence.scheduled)
    mentions: Counter[tuple[str, int]] = Counter()
    for record in evidence.history:
        if record["job"] in scheduled and record["kind"] == "slot" and record["attempt"] <= 1:
            first, every = int(record["slot"].timestamp()), evidence.jobs[record["job"]]["every"]
            if record["state"] != "running":
                mentions.update((record["job"], first + n * every) for n in range(record["count"]))
    for job in evidence.scheduled:
        for slot in evidence.slots(job):
            if mentions[job, slot] != 1:
                yield f"{job} at {slot} is in history {mentions[job, slot]} times"


def untrue_history(evidence: Evidence) -> Iterator[str]:
    records = {record["run_id"]: record for record in evidence.history}
    for span in evidence.spans:
        record = records.get(span.run_id, {"state": "running"})
        if span.slot.timestamp() <= evidence.ended and (
            record["state"] == "running" or record["node"] != span.node
        ):
            yield f"{_name(span)} has no outcome in history"
    ended = {span.run_id for span in evidence.spans if span.ended}
    for record in evidence.history:
        is_a_call = "total" not in record
        if (
            record["state"] == "succeeded"
            and is_a_call
            and record.get("batch", record["run_id"]) not in ended
        ):
            yield f"{record['run_id']} is said to have succeeded, and never ended"


def stuck_locks(evidence: Evidence) -> Iterator[str]:
    recovered = {span.job for span in evidence.spans if span.slot.timestamp() > evidence.ended}
    for job, keys in evidence.jobs.items():
        if {"every", "after"} & set(keys) and job not in recovered:
            yield f"{job} has not run since the faults ended"


def tasks_lost(evidence: Evidence) -> Iterator[str]:
    """A task that the faults left out of attempts is set aside for someone to see, which is no loss."""
    done = {work for span in evidence.spans if span.ended for work in evidence.works(span)}
    for work, task in evidence.acknowledged.items():
        if work not in done and task not in evidence.set_aside:
            yield f"{work} ({task}) never ran to its end"
    followed = {(r["job"], r["parent_run_id"]) for r in evidence.history if r["state"] != "running"}
    for job, keys in evidence.jobs.items():
        for record in _fan_outs(evidence, keys.get("after")):
            if (job, record["run_id"]) not in followed:
                yield f"{job} never followed {record['run_id']}"


def tasks_out_of_order(evidence: Evidence) -> Iterator[str]:
    for spans in _lanes(evidence.spans, _groups).values():
        for earlier, later in pairwise(spans):
            if later.payload["n"] < earlier.payload["n"]:
                yield f"{later.job}: {earlier.payload['key']} started before {later.payload['key']}"


def completed_early(evidence: Evidence) -> Iterator[str]:
    items = _lanes(evidence.spans, lambda span: [_parent_of(span)] if evidence.kind(span) == "item" else [])
    for span in evidence.spans:
        if span.parent and any(item.last_alive > span.time for item in items.get(span.parent["run_id"], ())):
            yield f"{_name(span)} started while an item of {span.parent['run_id']} was yet to end"
    for job in evidence.jobs:
        for record in _fan_outs(evidence, job):
            ended = {_item(item) for item in items.get(record["run_id"], ()) if item.ended}
            if len(ended) < record["total"] - record["failed"]:
                yield f"{record['run_id']} ended with {len(ended)} of {record['total']} items done"


def completed_twice(evidence: Evidence) -> Iterator[str]:
    followers = Counter((r["job"], r["parent_run_id"]) for r in evidence.history if r["kind"] == "follower")
    for (job, parent), times in followers.items():
        if times > 1:
            yield f"{job} followed {parent} {times} times"


CHECKS = (
    *(double_starts, early_starts, overlaps, tokens_gone_down, slots_unaccounted_for, untrue_history),
    *(stuck_locks, tasks_lost, tasks_out_of_order, completed_early, completed_twice),
)


def violations(evidence: Evidence) -> dict[str, list[str]]:
    return {check.__name__.replace("_", " "): list(check(evidence)) for check in CHECKS}


def _lanes(
    spans: Iterable[Entry], keys: Callable[[Entry], Iterable[Hashable]]
) -> dict[Hashable, list[Entry]]:
    lanes = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.time):
        for key in keys(span):
            lanes[key].append(span)
    return lanes


def _fan_outs(evidence: Evidence, job: str | None) -> Iterator[dict]:
    if "for_each" in evidence.jobs.get(job, ()):
        for record in evidence.history:
            if record["job"] == job and "failed" in record and record["slot"].timestamp() <= evidence.ended:
                yield record


def _messages(span: Entry) -> list[dict]:
    return span.payload if isinstance(span.payload, list) else [span.payload] if span.payload else []


def _groups(span: Entry) -> list[tuple]:
    return [("group", span.job, message["group"]) for message in _messages(span) if message["group"]]


def _parent_of(item: Entry) -> str:
    return item.run_id.rpartition("-")[0]


def _item(span: Entry) -> object:
    return span.item if span.shard is None else span.shard


def _name(span: Entry) -> str:
    return f"{span.run_id} on {span.node}"
