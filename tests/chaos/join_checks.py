"""Each join is decided once at each slot, after all its parents, and as its `when` says."""

from collections.abc import Iterator

from tests.chaos import progress
from tests.chaos.evidence import Evidence, name_of
from tests.chaos.joins import Step, meetings
from tests.support.ledger import result_of


def joins_doubled(evidence: Evidence) -> Iterator[str]:
    """The storm's joins have no retries, and are not run again when they are lost."""
    for meeting in meetings(evidence):
        starts, records = meeting.join.starts, meeting.join.records
        if len(starts) > 1 or len(records) > 1 or (starts and meeting.join.passed):
            recorded = [f"{record['run_id']} {record['state']}" for record in records]
            yield f"{meeting} started as {list(map(name_of, starts))}, and history has {recorded}"


def joins_early(evidence: Evidence) -> Iterator[str]:
    """Before a parent's last attempt had ended, against its `when`, or told what was not so."""
    for meeting in meetings(evidence):
        for start in meeting.join.starts:
            for step in meeting.parents.values():
                for attempt in step.starts:
                    if attempt.last_alive > start.time:
                        yield f"{name_of(start)} started before {name_of(attempt)} had ended"
        if not meeting.settled:
            continue
        if (meeting.join.starts or meeting.join.last) and not meeting.should_run:
            yield f"{meeting} has `when: {meeting.when}`, and ran after {meeting.states}"
        for start in meeting.join.starts:
            told = start.parents or {}
            for job in sorted({*told, *meeting.parents}):
                if job not in meeting.parents or not _is_true(told.get(job), meeting.parents[job]):
                    yield f"{name_of(start)} was told {told.get(job)} of {job}, after {meeting.states}"


def joins_wrongly_skipped(evidence: Evidence) -> Iterator[str]:
    for meeting in meetings(evidence):
        if meeting.settled and meeting.join.passed:
            reason = meeting.join.records[0].get("reason") or ""
            if meeting.should_run or not any(job in reason for job in meeting.parents):
                yield f"{meeting} was skipped with {reason!r}, after {meeting.states}"


def joins_never_decided(evidence: Evidence) -> Iterator[str]:
    """No fault excuses this, once all are over."""
    for meeting in meetings(evidence):
        if meeting.owed and (not meeting.join.records or meeting.join.state == "running"):
            yield f"{meeting} has no outcome in history, after {meeting.states}"


def joins_left_waiting(evidence: Evidence) -> Iterator[str]:
    return progress.left_waiting(progress.joins(evidence))


OF_DECISIONS = (joins_doubled, joins_early, joins_wrongly_skipped, joins_left_waiting)


def _is_true(told: dict | None, parent: Step) -> bool:
    """Every parent of the storm's joins returns a result if it succeeds."""
    if not parent.last:
        return told is None or (told["state"] in ("skipped", "missed") and told.get("result") is None)
    result = result_of(parent.starts[-1]) if parent.state == "succeeded" and parent.starts else None
    true = {"run_id": parent.last["run_id"], "state": parent.state, "result": result}
    return told is not None and {key: told.get(key) for key in true} == true
