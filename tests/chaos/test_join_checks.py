"""The checks of joins are shown evidence of each thing that they are there to find.

`met` and `mended` join `east`'s follower and `west`. At 10 all succeed, at 20 west fails for good, at 30 its
slot is skipped, at 40 east fails, and at 50 both roots' slots are missed. At 90 the faults are over.
"""

from datetime import UTC, datetime

import pytest

from tests.chaos.checker import violations
from tests.chaos.evidence import Ailment, Evidence, Harm, Hold
from tests.chaos.made_up import HANDED_BACK, change, fair_conditions, record, span
from tests.chaos.report import what_new_features_did
from tests.support.ledger import result_of

JOBS = {
    "east": {"every": 10},
    "west": {"every": 10, "retries": 1},
    "step": {"after": "east"},
    "met": {"after": ["step", "west"]},
    "mended": {"after": ["step", "west"], "when": "failure"},
}
# The roots do not keep to their schedule here, which is for other checks to find.
_BESIDE_THE_POINT = {"slots unaccounted for", "slots left waiting"}


def at(time):
    return datetime.fromtimestamp(time, UTC)


class Night:
    def __init__(self):
        self.spans, self.records, self.conditions = {}, {}, fair_conditions(85)
        self.jobs = dict(JOBS)
        for slot in (10, 20, 30, 90):
            self.run("east", slot, slot)
            self.run("step", slot, slot + 1, parent=f"east{slot}")
        self.run("east", 40, 40, "failed")
        for slot in (10, 40, 90):
            self.run("west", slot, slot)
        self.run("west", 20, 20, "failed", run_id="first")
        self.run("west", 20, 22, "failed", attempt=2)
        for job, slot in (("west", 30), ("east", 50), ("west", 50)):
            self.skip(job, slot)
        for job, slot, time in (("met", 10, 13), ("mended", 20, 24), ("met", 90, 93), ("mended", 90, 93)):
            self.join(job, slot, time)
        for job, slots in (("met", (20, 30, 40)), ("mended", (10, 30, 40))):
            for slot in slots:
                self.skip(job, slot)

    def run(self, job, slot, time, state="succeeded", *, run_id=None, attempt=1, parent=None, parents=None):
        run_id, kind = run_id or f"{job}{slot}", "slot" if "every" in JOBS[job] else "follower"
        self.spans[run_id] = span(run_id, job, slot, time, time, parent=parent and {"run_id": parent})
        change(self.spans, run_id, attempt=attempt, parents=parents)
        facts = {"state": state, "attempt": attempt, "parent_run_id": parent, "finished_at": at(time + 1)}
        self.records[run_id] = record(run_id, job, slot, kind, **facts)

    def join(self, job, slot, time, **options):
        parents = {
            each: self.told(f"{each}{slot}") for each in JOBS[job]["after"] if f"{each}{slot}" in self.spans
        }
        self.run(job, slot, time, parent=f"step{slot}", parents=parents, **options)

    def told(self, run_id):
        state = self.records[run_id]["state"]
        result = result_of(self.spans[run_id]) if state == "succeeded" else None
        return {"run_id": run_id, "state": state, "result": result}

    def skip(self, job, slot, run_id=None, after=4):
        run_id, kind = run_id or f"{job}{slot}", "slot" if "every" in JOBS[job] else "follower"
        facts = {"state": "skipped", "attempt": 0, "reason": "west did not", "finished_at": at(slot + after)}
        self.spans.pop(run_id, None)
        self.records[run_id] = record(run_id, job, slot, kind, **facts)

    def forget(self, *run_ids):
        for run_id in run_ids:
            self.spans.pop(run_id, None)
            del self.records[run_id]

    def evidence(self):
        return Evidence(
            self.jobs, list(self.spans.values()), list(self.records.values()), 0, 80, self.conditions
        )

    def broken(self):
        return {name for name, found in violations(self.evidence()).items() if found} - _BESIDE_THE_POINT


HARMS = {
    "run twice": ("joins doubled, double starts", lambda n: n.join("met", 10, 15, run_id="again")),
    "recorded twice": (
        "joins doubled",
        lambda n: n.records.update(x=n.records["met10"] | {"run_id": "x", "state": "lost"}),
    ),
    "run and skipped": ("joins doubled", lambda n: n.skip("met", 10, run_id="x")),
    "skipped twice": ("joins doubled", lambda n: [n.skip("met", 50, run_id=each) for each in "xy"]),
    "while a parent ran": ("joins early", lambda n: n.join("met", 10, 11.5)),
    "between a parent's attempts": ("joins early", lambda n: n.join("mended", 20, 22)),
    "after a failure": ("joins early", lambda n: n.join("met", 20, 24)),
    "after a skipped slot": ("joins early", lambda n: n.join("met", 30, 34)),
    "without a failure": ("joins early", lambda n: n.join("mended", 10, 13)),
    "after a parent that never ran": ("joins early", lambda n: n.join("mended", 40, 44)),
    "told nothing": ("joins early", lambda n: change(n.spans, "met10", parents=None)),
    "told of one parent": ("joins early", lambda n: n.spans["met10"].parents.pop("west")),
    "told of a stranger": ("joins early", lambda n: n.spans["met10"].parents.update(east=n.told("east10"))),
    "told of another slot": ("joins early", lambda n: n.spans["met10"].parents.update(west=n.told("west40"))),
    "told of an earlier attempt": (
        "joins early",
        lambda n: n.spans["mended20"].parents.update(west=n.told("first")),
    ),
    "told the wrong state": (
        "joins early",
        lambda n: n.spans["mended20"].parents["west"].update(state="lost"),
    ),
    "told no result": ("joins early", lambda n: n.spans["met10"].parents["west"].update(result=None)),
    "skipped after successes": ("joins wrongly skipped", lambda n: n.skip("met", 10)),
    "skipped after a failure": ("joins wrongly skipped", lambda n: n.skip("mended", 20)),
    "skipped for no reason": ("joins wrongly skipped", lambda n: n.records["met20"].update(reason="no")),
    "never run": ("joins never decided, joins left waiting", lambda n: n.forget("met10")),
    "never skipped": ("joins never decided, joins left waiting", lambda n: n.forget("met30")),
    "forgotten with its parent": ("joins never decided, joins left waiting", lambda n: n.forget("met40")),
    "run late": ("joins left waiting", lambda n: n.join("met", 10, 23)),
    "skipped late": ("joins left waiting", lambda n: n.skip("met", 20, after=14)),
    "skipped late for a slot": ("joins left waiting", lambda n: n.skip("met", 30, after=27)),
    "a step lost": ("tasks lost", lambda n: n.forget("step30")),
    "a step late": ("tasks left waiting", lambda n: n.run("step", 30, 42, parent="east30")),
}


def test_a_good_night_breaks_nothing():
    assert Night().broken() == set()


@pytest.mark.parametrize("case", HARMS)
def test_each_harm_is_found_by_its_own_check(case):
    (names, harm), night = HARMS[case], Night()
    harm(night)
    assert night.broken() == set(names.split(", "))


def test_a_join_that_was_handed_back_breaks_nothing():
    night = Night()
    night.records["x"] = night.records["met10"] | HANDED_BACK | {"run_id": "x"}
    night.join("met", 10, 13, attempt=2)
    assert night.broken() == set()


def test_a_slot_that_was_passed_over_is_noticed_later():
    night = Night()
    night.skip("met", 30, after=25)
    assert night.broken() == set()


@pytest.mark.parametrize(("job", "broken"), [("west", set()), ("mended", {"joins left waiting"})])
def test_a_join_may_wait_for_a_struck_node_that_holds_its_parent(job, broken):
    night = Night()
    night.join("met", 10, 23)
    night.conditions.ailments.append(Ailment("a", Harm.SILENCED, 11, 20))
    night.conditions.holds.append(Hold(job, "a", 10, 18))
    assert night.broken() == broken


@pytest.mark.parametrize(("slot", "broken"), [(10, set()), (20, set()), (30, {"joins early"})])
def test_always_needs_a_success_of_all_or_a_failure_of_one(slot, broken):
    night = Night()
    night.jobs["met"] = JOBS["met"] | {"when": "always"}
    for each in {20, slot}:
        night.join("met", each, each + 4)
    assert night.broken() == broken


def test_what_happened_is_counted():
    night = Night()
    change(night.spans, "west10", node="b", last_alive=12.01)
    assert what_new_features_did(night.evidence()) == {
        "joins run": 2,
        "joins run on a failure": 1,
        "joins whose parents ended together": 1,
        "joins skipped": 6,
        "joins skipped for a slot that did not run": 2,
        "joins that were owed progress": 8,
    }
