"""The history of slots that did not run."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from cronce.node import health
from cronce.node.state import NodeState
from cronce.schedule.catchup import Pass
from cronce.schedule.slots import Schedule
from cronce.store.claims import slot_work
from cronce.store.connection import Doc, chunks
from cronce.text import counted, iso, utc

_AT_ONCE = 1000


def date(seconds: float | None) -> datetime | None:
    return None if seconds is None else utc(seconds)


def records_for(lock: Doc, schedule: Schedule, passes: Iterable[Pass]) -> list[Doc]:
    """Where a stretch goes on from the lock's latest record, for the same reason, that record grows."""
    records, latest = [], lock.get("passed")
    for span, state, reason in passes:
        first = utc(span.first)
        record = {"slot": first, "count": span.size}
        if (
            latest
            and (latest["state"], latest["reason"]) == (state, reason)
            and schedule.next_after(latest["last_slot"].timestamp()) == span.first
        ):
            record = latest | {"count": latest["count"] + span.size}
        latest = record | {"last_slot": utc(span.last), "state": state, "reason": reason}
        records.append(latest)
    return records


def log_passes(node: NodeState, job: str, passes: Iterable[Pass]) -> None:
    for span, state, reason in passes:
        message = f"{job}: {counted(span.size, 'slot')} {state}: {reason}"
        say = node.log.warn if state == "missed" else node.log.say
        say(state, message, job=job, slot=iso(utc(span.first)), count=span.size)


async def copy_owed(node: NodeState, names: Sequence[str] | None = None) -> None:
    """From the locks to `runs`: of these jobs, or all."""
    for some in [None] if names is None else chunks(names, _AT_ONCE):
        while locks := await node.store.locks.owing(some, _AT_ONCE):
            await _copy(node, locks)
            if len(locks) < _AT_ONCE:
                break


async def _copy(node: NodeState, locks: list[Doc]) -> None:
    owed = [
        (lock, record | {"run_id": f"{slot_work(lock['_id'], record['slot'])}.0"})
        for lock in locks
        for record in lock["owed"]
    ]
    records = [(lock["_id"], record) for lock, record in owed]
    await node.store.runs.record_passed(records, node.clock.date(), node.expiry())
    missed = [
        health.Result(lock["_id"], lock["spec"], record["run_id"], "missed", record["last_slot"])
        for lock, record in owed
        if record["state"] == "missed"
    ]
    await health.note(node, missed)
    await node.store.locks.clear_owed(locks)
