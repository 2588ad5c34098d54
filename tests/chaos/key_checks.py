"""The schedules that an application owns: the ledger and history, held against its log of calls."""

from collections.abc import Iterator
from itertools import pairwise

from tests.chaos import keys, progress
from tests.chaos.evidence import Evidence, in_company, key_of, lanes, name_of, slot_of
from tests.support.ledger import Entry


def firings_doubled(evidence: Evidence) -> Iterator[str]:
    """Only `retries` repeats a failure, and only `on_lost` a loss."""
    states = {record["run_id"]: record["state"] for record in evidence.history}
    for (job, _, _), spans in lanes(firings(evidence), evidence.works).items():
        retries, reruns = evidence.jobs[job].get("retries", 0), evidence.jobs[job].get("on_lost") == "rerun"
        for earlier, later in pairwise(spans):
            state = states.get(earlier.run_id, "running")
            may_repeat = {"failed": retries, "lost": reruns, "running": retries or reruns}.get(state)
            if not may_repeat or later.attempt <= earlier.attempt:
                yield f"{name_of(earlier)}, then {name_of(later)}"
            retries -= bool(retries) and state == "failed"


def firings_early(evidence: Evidence) -> Iterator[str]:
    for span in firings(evidence):
        if span.time < slot_of(span):
            yield f"{name_of(span)} was {slot_of(span) - span.time:.3f} s early"


def firings_overlapping(evidence: Evidence) -> Iterator[str]:
    alone = (span for span in firings(evidence) if not evidence.may_overlap(span.job))
    for spans in lanes(alone, lambda span: [key_of(span)]).values():
        for span, living in in_company(spans):
            if living:
                yield f"{name_of(span)} met {', '.join(map(name_of, living))}"


def firings_off_schedule(evidence: Evidence) -> Iterator[str]:
    """After a move or a removal, with a payload that had been replaced, or at what never was a slot."""
    reigns = keys.reigns(evidence)
    for span in firings(evidence):
        slot, version = slot_of(span), span.payload["version"]
        if not any(reign.may_give(slot, version) for reign in reigns[key_of(span)]):
            yield f"{name_of(span)} ran {span.payload} at {slot}"


def slots_of_keys_made_up(evidence: Evidence) -> Iterator[str]:
    """In history, whether they ran or not."""
    reigns = keys.reigns(evidence)
    for key, fates in keys.fates(evidence).items():
        for slot, records in fates.items():
            if not any(reign.may_have(slot) for reign in reigns[key]):
                yield f"{records[0]['run_id']} has {slot}, which was no slot of {'/'.join(key)}"


def slots_of_keys_unaccounted_for(evidence: Evidence) -> Iterator[str]:
    """A slot that arrived during a call may be left out, but not be there twice."""
    fates = keys.fates(evidence)
    for key, reigns in keys.reigns(evidence).items():
        certain = {slot for reign in reigns for slot in reign.certain_slots(evidence.ended)}
        for slot in sorted({*certain, *fates[key]}):
            times = sum(record["state"] != "running" for record in fates[key][slot])
            if times > 1 or (slot in certain and not times):
                yield f"{'/'.join(key)} at {slot} is in history {times} times"


def stuck_keys(evidence: Evidence) -> Iterator[str]:
    recovered = {key_of(span) for span in firings(evidence) if slot_of(span) > evidence.ended}
    for key, (*_, last) in keys.reigns(evidence).items():
        repeats = last.timing.step and not last.ended_by and last.calls[0].returned <= evidence.ended
        if repeats and key not in recovered:
            yield f"{'/'.join(key)} has not run since the faults ended"


def same_values_taken_for_a_change(evidence: Evidence) -> Iterator[str]:
    for deed, call in keys.deeds(evidence):
        if deed == "sent again" and call.changed:
            yield f"{call.job}/{call.key} at {call.sent:.3f}"


def firings_left_waiting(evidence: Evidence) -> Iterator[str]:
    return progress.left_waiting(progress.firings(evidence))


def firings(evidence: Evidence) -> Iterator[Entry]:
    return (span for span in evidence.spans if evidence.kind(span) == "firing")


OUTSTANDING = (slots_of_keys_unaccounted_for, stuck_keys)
CHECKS = (
    *(firings_doubled, firings_early, firings_overlapping, firings_off_schedule),
    *(slots_of_keys_made_up, same_values_taken_for_a_change, firings_left_waiting),
)
