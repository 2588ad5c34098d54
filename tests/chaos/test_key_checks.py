"""The checks of an application's schedules are shown evidence of each thing that they are there to find.

`moved` is due every 10 s, gets another payload at 25, and from 42 is due at 5 past every 20 s. `removed` is
due every 10 s until 22. `once` is set for 15.5, and later for a time that has passed. Each call takes 1 s.
"""

import math
from datetime import UTC, datetime

import pytest

from tests.chaos.checker import violations
from tests.chaos.evidence import Ailment, Call, Evidence, Harm, Hold, Timing
from tests.chaos.made_up import HANDED_BACK, change, fair_conditions, record, span
from tests.chaos.report import what_new_features_did

EVERY_10 = Timing(step=10)


class Night:
    def __init__(self, **keys):
        self.keys, self.spans, self.records, self.calls = keys, {}, {}, {}
        self.conditions = fair_conditions(80)
        for sent, key, timing, version in (
            (1, "moved", EVERY_10, 1),
            (2, "removed", EVERY_10, 2),
            (3, "once", Timing(at=15.5), 3),
            (19.5, "moved", EVERY_10, 1),
            (22, "removed", None, None),
            (25, "moved", EVERY_10, 4),
            (33, "once", Timing(at=7.25), 5),
            (42, "moved", Timing(step=20, offset=5), 6),
        ):
            self.calls[sent] = Call("job", key, timing, version, sent, sent + 1, changed=sent != 19.5)
        for slot, version in ((10, 1), (20, 1), (30, 4), (40, 4), (45, 6), (65, 6), (85, 6)):
            self.run("moved", slot, version)
        for slot in (10, 20):
            self.run("removed", slot, 2)
        self.run("once", 15.5, 3)
        self.run("once", 7.25, 5, time=33.5)

    def run(self, key, slot, version, time=None, attempt=1):
        run_id, payload = f"{key}@{slot}.{attempt}", {"key": key, "version": version, "at": slot}
        self.spans[run_id] = span(run_id, "job", math.floor(slot), time or slot, attempt, payload=payload)
        change(self.spans, run_id, attempt=attempt)
        self.records[run_id] = record(run_id, "job", slot, "message", key=key, attempt=attempt)

    def repeat(self, *after):
        for attempt, state in enumerate(after, 1):
            self.records[f"moved@10.{attempt}"]["state"] = state
            self.run("moved", 10, 1, time=10 + 2 * attempt, attempt=attempt + 1)

    def drop(self, key, *slots):
        for slot in slots:
            del self.spans[f"{key}@{slot}.1"], self.records[f"{key}@{slot}.1"]

    def record_passed(self, key, *slots, reason="the previous run had not ended"):
        run_id, last = f"{key}@{slots[0]}.0", datetime.fromtimestamp(slots[-1], UTC)
        facts = {"attempt": 0, "state": "skipped", "count": len(slots), "last_slot": last, "reason": reason}
        self.records[run_id] = record(run_id, "job", slots[0], "message", key=key, **facts)

    def skip(self, key, *slots, **reason):
        self.drop(key, *slots)
        self.record_passed(key, *slots, **reason)

    def change_call(self, which, **fields):
        self.calls[which] = self.calls[which]._replace(**fields)

    def evidence(self):
        found = list(self.spans.values()), list(self.records.values())
        return Evidence({"job": self.keys}, *found, 0, 78, self.conditions, calls=list(self.calls.values()))

    def broken(self):
        return {name for name, found in violations(self.evidence()).items() if found}


def hand_back(night):
    del night.spans["moved@40.1"]
    night.records["moved@40.1"] |= HANDED_BACK


OFF = "firings off schedule, slots of keys made up"
UNACCOUNTED = "slots of keys unaccounted for"
HARMS = {
    "one attempt twice": (
        "firings doubled, tokens gone down",
        lambda n: n.spans.update(
            again=span("moved@10.1", "job", 10, 12, payload={"key": "moved", "version": 1})
        ),
    ),
    "a lost one run again": ("firings doubled", lambda n: n.repeat("lost")),
    "a start before its slot": ("firings early", lambda n: change(n.spans, "moved@20.1", time=19.99)),
    "a start before its milliseconds": ("firings early", lambda n: change(n.spans, "once@15.5.1", time=15.4)),
    "one that lives on": ("firings overlapping", lambda n: change(n.spans, "moved@40.1", last_alive=45.5)),
    "a slot after the removal": (OFF, lambda n: n.run("removed", 30, 2)),
    "an old slot after the move": (OFF, lambda n: n.run("moved", 50, 4)),
    "a new slot before the move": (OFF, lambda n: n.run("moved", 25, 6, time=43)),
    "a slot of no schedule": (OFF, lambda n: n.run("moved", 13, 1)),
    "a single slot that was moved": (
        OFF,
        lambda n: n.change_call(33, sent=13, returned=14) or n.run("once", 7.25, 5, 14),
    ),
    "a replaced payload": ("firings off schedule", lambda n: n.run("moved", 30, 1)),
    "another timing's payload": ("firings off schedule", lambda n: n.run("moved", 40, 6)),
    "a slot skipped after the removal": ("slots of keys made up", lambda n: n.record_passed("removed", 30)),
    "a slot not in history": (UNACCOUNTED, lambda n: n.drop("moved", 40)),
    "a slot dropped by sending it again": (
        f"{UNACCOUNTED}, firings left waiting",
        lambda n: n.drop("moved", 20),
    ),
    "a past slot dropped": (f"{UNACCOUNTED}, firings left waiting", lambda n: n.drop("once", 7.25)),
    "a slot run and skipped": (
        UNACCOUNTED,
        lambda n: (n.drop("moved", 40), n.record_passed("moved", 30, 40)),
    ),
    "a slot only handed back": (UNACCOUNTED, hand_back),
    "a slot that never ends": (
        f"{UNACCOUNTED}, untrue history",
        lambda n: n.records["moved@10.1"].update(state="running"),
    ),
    "a key that stops": ("stuck keys", lambda n: n.skip("moved", 85)),
    "a change for nothing": ("same values taken for a change", lambda n: n.change_call(19.5, changed=True)),
    "slots skipped for nothing": ("firings left waiting", lambda n: n.skip("moved", 10, 20)),
}


def test_a_good_night_breaks_nothing():
    assert Night().broken() == set()


@pytest.mark.parametrize("case", HARMS)
def test_each_harm_is_found_by_its_own_check(case):
    (names, harm), night = HARMS[case], Night()
    harm(night)
    assert night.broken() == set(names.split(", "))


@pytest.mark.parametrize(
    ("keys", "after", "allowed"),
    [
        ({"retries": 1}, ["failed"], True),
        ({"retries": 1}, ["failed", "failed"], False),
        ({"retries": 1}, ["lost"], False),
        ({"on_lost": "rerun"}, ["failed"], False),
        ({"on_lost": "rerun", "retries": 1}, ["lost", "failed"], True),
        ({"on_lost": "rerun", "retries": 1}, ["succeeded"], False),
    ],
)
def test_a_slot_starts_again_only_as_its_job_asks(keys, after, allowed):
    night = Night(**keys)
    night.repeat(*after)
    assert night.broken() == (set() if allowed else {"firings doubled"})


def test_an_attempt_that_was_handed_back_breaks_nothing():
    night = Night()
    hand_back(night)
    night.run("moved", 40, 4, attempt=2)
    assert night.broken() == set()


@pytest.mark.parametrize("returned", [31, math.inf])
@pytest.mark.parametrize("runs", [False, True])
def test_a_slot_that_arrives_while_a_call_is_repeated_may_run_or_not(returned, runs):
    night = Night()
    night.change_call(22, returned=returned, errors=2)
    if runs:
        night.run("removed", 30, 2)
    assert night.broken() == set()


def test_a_due_slot_may_get_the_new_payload():
    night = Night()
    night.run("moved", 20, 4, time=26)
    assert night.broken() == set()


@pytest.mark.parametrize(
    ("holder", "mended", "broken"),
    [("a", 52, set()), ("a", 46, {"firings left waiting"}), ("b", 52, {"firings left waiting"})],
)
def test_a_key_may_wait_for_a_struck_node_and_a_quarter_as_long_again(holder, mended, broken):
    night = Night()
    night.skip("moved", 65)
    night.conditions.ailments.append(Ailment("a", Harm.HAMPERED, 35, mended))
    night.conditions.holds.append(Hold("job", holder, 0, 78))
    assert night.broken() == broken


def test_what_happened_is_counted():
    night = Night()
    night.skip("removed", 20, reason="its schedule was removed before it could start")
    night.skip("moved", 30, 40)
    night.records["moved@10.1"]["state"] = "lost"
    assert what_new_features_did(night.evidence()) == {
        "keys added": 3,
        "keys moved": 2,
        "keys given another payload": 1,
        "keys sent again": 1,
        "keys removed": 1,
        "slots of keys run": 6,
        "slots of keys lost": 1,
        "slots of keys passed over": 3,
        "slots of keys overtaken by a call": 1,
        "slots of keys that were owed progress": 8,
    }
