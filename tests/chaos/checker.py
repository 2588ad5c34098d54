"""Counts broken promises. It reads what the jobs wrote and the history, and uses none of Cronce's code."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from tests.chaos import join_checks, key_checks, parallel_checks, progress, rate_checks
from tests.chaos.evidence import (
    Evidence,
    fan_out_of,
    groups_of,
    handed_back,
    in_company,
    item_of,
    lanes,
    name_of,
)
from tests.support.ledger import Entry


def double_starts(evidence: Evidence) -> Iterator[str]:
    succeeded = {record["run_id"] for record in evidence.history if record["state"] == "succeeded"}
    for work, spans in lanes(_but_firings(evidence), evidence.works).items():
        keys = evidence.jobs[work[0]]
        may_repeat = (
            keys.get("retries") or keys.get("on_lost") or evidence.kind(spans[0]) in ("message", "item")
        )
        for earlier, later in pairwise(spans):
            # A batch is told the run id of its first message, so that alone must differ.
            numbered = later.run_id != earlier.run_id if "batch" in keys else later.attempt > earlier.attempt
            settled = "batch" not in keys and earlier.run_id in succeeded
            if not (may_repeat and numbered) or settled:
                yield f"{name_of(earlier)}, then {name_of(later)}"


def early_starts(evidence: Evidence) -> Iterator[str]:
    for span in evidence.spans:
        if evidence.kind(span) == "slot" and span.lateness < 0:
            yield f"{name_of(span)} was {-span.lateness:.3f} s early"


def overlaps(evidence: Evidence) -> Iterator[str]:
    def exclusive(span: Entry) -> list[tuple]:
        shared = evidence.jobs[span.job].get("lock")
        return [("lock", shared)] if shared else groups_of(span) or evidence.fenced(span)

    for spans in lanes(_but_firings(evidence), exclusive).values():
        longest = spans[0]
        for span in spans[1:]:
            if span.time < longest.last_alive:
                yield f"{name_of(span)} met {name_of(longest)} for {longest.last_alive - span.time:.3f} s"
            longest = max(longest, span, key=lambda each: each.last_alive)


def runs_beside_items(evidence: Evidence) -> Iterator[str]:
    """A fan-out keeps its job's lock until its last item has ended, whatever the job has become."""
    for spans in lanes(evidence.spans, lambda span: [span.job]).values():
        for span, living in in_company(spans):
            for other in living:
                runs = {fan_out_of(each) if evidence.kind(each) == "item" else None for each in (span, other)}
                if len(runs) > 1:
                    yield f"{name_of(span)} met {name_of(other)}"


def runs_of_another_kind(evidence: Evidence) -> Iterator[str]:
    for span in evidence.spans:
        if isinstance(span.payload, dict) and span.payload.get("written_for") not in (
            None,
            evidence.kind(span),
        ):
            yield f"{name_of(span)} ran the command for each {span.payload['written_for']}"


def tokens_gone_down(evidence: Evidence) -> Iterator[str]:
    alone = (span for span in evidence.spans if "batch" not in evidence.jobs[span.job])
    for spans in lanes(alone, evidence.fenced).values():
        for earlier, later in pairwise(spans):
            if later.fence <= earlier.fence:
                yield f"{name_of(earlier)} had {earlier.fence}, then {name_of(later)} had {later.fence}"


def slots_unaccounted_for(evidence: Evidence) -> Iterator[str]:
    mentions: Counter[tuple[str, int]] = Counter()
    for record in evidence.first_records():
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
            yield f"{name_of(span)} has no outcome in history"
        if handed_back(record):
            yield f"{name_of(span)} is said not to have started"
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
    for work, receipt in evidence.acknowledged.items():
        if work not in done and receipt.task not in evidence.set_aside:
            yield f"{work} ({receipt.task}) never ran to its end"
    followed = {(r["job"], r["parent_run_id"]) for r in _followers(evidence) if r["state"] != "running"}
    for job, keys in evidence.jobs.items():
        if isinstance(parent := keys.get("after"), str):
            for run_id in _to_be_followed(evidence, parent, keys.get("when", "success")):
                if (job, run_id) not in followed:
                    yield f"{job} never followed {run_id}"


def tasks_out_of_order(evidence: Evidence) -> Iterator[str]:
    for spans in lanes(evidence.spans, groups_of).values():
        for earlier, later in pairwise(spans):
            if later.payload["n"] < earlier.payload["n"]:
                yield f"{later.job}: {earlier.payload['key']} started before {later.payload['key']}"


def completed_early(evidence: Evidence) -> Iterator[str]:
    items = lanes(evidence.spans, lambda span: [fan_out_of(span)] if evidence.kind(span) == "item" else [])
    for span in evidence.spans:
        if span.parent and any(item.last_alive > span.time for item in items.get(span.parent["run_id"], ())):
            yield f"{name_of(span)} started while an item of {span.parent['run_id']} was yet to end"
    for record in _fan_outs(evidence):
        ended = {item_of(item) for item in items.get(record["run_id"], ()) if item.ended}
        if len(ended) < record["total"] - record["failed"]:
            yield f"{record['run_id']} ended with {len(ended)} of {record['total']} items done"


def completed_twice(evidence: Evidence) -> Iterator[str]:
    followers = Counter((r["job"], r["parent_run_id"]) for r in _followers(evidence))
    for (job, parent), times in followers.items():
        if times > 1:
            yield f"{job} followed {parent} {times} times"


def slots_left_waiting(evidence: Evidence) -> Iterator[str]:
    return progress.left_waiting(progress.slots(evidence))


def tasks_left_waiting(evidence: Evidence) -> Iterator[str]:
    return progress.left_waiting(progress.tasks(evidence))


# What these find may be only work that is still under way.
OUTSTANDING = (
    slots_unaccounted_for,
    untrue_history,
    stuck_locks,
    tasks_lost,
    join_checks.joins_never_decided,
    *key_checks.OUTSTANDING,
)
CHECKS = (
    *(double_starts, early_starts, overlaps, runs_beside_items, runs_of_another_kind, tokens_gone_down),
    *OUTSTANDING,
    *(tasks_out_of_order, completed_early, completed_twice, slots_left_waiting, tasks_left_waiting),
    *join_checks.OF_DECISIONS,
    *parallel_checks.CHECKS,
    *key_checks.CHECKS,
    rate_checks.windows_over_the_rate_limit,
)


def violations(evidence: Evidence) -> dict[str, list[str]]:
    return {check.__name__.replace("_", " "): list(check(evidence)) for check in CHECKS}


def _but_firings(evidence: Evidence) -> Iterator[Entry]:
    """Those have checks of their own."""
    return (span for span in evidence.spans if evidence.kind(span) != "firing")


def _fan_outs(evidence: Evidence) -> Iterator[dict]:
    for record in evidence.history:
        if "failed" in record and record["slot"].timestamp() <= evidence.ended:
            yield record


def _to_be_followed(evidence: Evidence, job: str, when: str) -> Iterator[str]:
    """A run that failed may have had another attempt, unless it is a fan-out."""
    for record in evidence.history:
        if record["job"] != job or record["kind"] == "item" or record["slot"].timestamp() > evidence.ended:
            continue
        if (record["state"] == "succeeded" and when != "failure") or (
            "failed" in record and when == "always"
        ):
            yield record["run_id"]


def _followers(evidence: Evidence) -> list[dict]:
    """Of one parent. Joins have checks of their own."""
    joins = evidence.joins
    records = (each for each in evidence.history if each["kind"] == "follower" and each["job"] not in joins)
    return [record for record in records if not handed_back(record)]
