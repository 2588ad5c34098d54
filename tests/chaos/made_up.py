"""Pieces of evidence, for the tests of the checks."""

from dataclasses import replace
from datetime import UTC, datetime

from tests.chaos.evidence import Conditions, Write
from tests.support.ledger import Entry

HANDED_BACK = {"state": "lost", "reason": "it did not start: too many open files"}


def span(run_id, job, slot, time, fence=1, **facts):
    facts = {"shard": None, "payload": None, "item": None, "parent": None} | facts
    slot = datetime.fromtimestamp(slot, UTC)
    return Entry(
        "start", time, 1, job, slot, "a", 1, fence, run_id, **facts, ended=time + 1, last_alive=time + 1
    )


def record(run_id, job, slot, kind, **fields):
    common = {"attempt": 1, "state": "succeeded", "count": 1, "node": "a", "parent_run_id": None}
    common["finished_at"] = datetime.fromtimestamp(slot, UTC)
    return (
        {"run_id": run_id, "job": job, "slot": datetime.fromtimestamp(slot, UTC), "kind": kind}
        | common
        | fields
    )


def fair_conditions(seconds):
    return Conditions(5, ["a", "b"], writes=[Write(n / 4, n / 4 + 0.01, "p") for n in range(-4, 4 * seconds)])


def change(spans, run_id, **fields):
    spans[run_id] = replace(spans[run_id], **fields)
