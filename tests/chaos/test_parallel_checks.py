"""The checks of runs side by side are shown evidence of each thing that they are there to find.

`crowd` is due every 10 s and runs for 25, two at a time. `everywhere` runs on both nodes at 40 and at 80.
"""

from datetime import UTC, datetime

import pytest

from tests.chaos.checker import violations
from tests.chaos.evidence import Ailment, Evidence, Harm
from tests.chaos.made_up import change, fair_conditions, record, span
from tests.chaos.report import what_new_features_did

JOBS = {
    "crowd": {"every": 10, "overlap": "allow", "max_parallel": 2},
    "everywhere": {"every": 40, "each_node": True},
}


class Night:
    def __init__(self):
        self.spans, self.records, self.conditions = {}, {}, fair_conditions(60)
        # Fences need not be in order.
        for slot, fence in ((10, 2), (20, 1), (40, 3), (50, 4), (80, 5)):
            self.run(slot, fence)
        self.skip(30)
        over = datetime.fromtimestamp(42, UTC)
        self.records["e40"] = record("e40", "everywhere", 40, "slot", total=2, failed=0, finished_at=over)
        for slot in (40, 80):
            for n, node in enumerate("ab"):
                self.item(f"e{slot}-{n}", slot, slot, node)

    def run(self, slot, fence, seconds=25):
        self.spans[f"c{slot}"] = span(f"c{slot}", "crowd", slot, slot, fence)
        change(self.spans, f"c{slot}", ended=slot + seconds, last_alive=slot + seconds)
        self.records[f"c{slot}"] = record(f"c{slot}", "crowd", slot, "slot")

    def skip(self, slot):
        self.spans.pop(f"c{slot}", None)
        facts = {"state": "skipped", "attempt": 0, "reason": "max_parallel runs were open"}
        self.records[f"c{slot}"] = record(f"c{slot}", "crowd", slot, "slot", **facts)

    def item(self, run_id, slot, time, node, meant_for=None, attempt=1):
        self.spans[run_id] = span(run_id, "everywhere", slot, time, attempt, item=meant_for or node)
        change(self.spans, run_id, node=node, attempt=attempt)
        self.records[run_id] = record(run_id, "everywhere", slot, "item", node=node, attempt=attempt)

    def lose_an_item(self):
        del self.spans["e40-1"]
        self.records["e40-1"]["state"] = "lost"
        self.records["e40"] |= {"state": "failed", "failed": 1}

    def evidence(self):
        return Evidence(JOBS, list(self.spans.values()), list(self.records.values()), 0, 58, self.conditions)

    def broken(self):
        return {name for name, found in violations(self.evidence()).items() if found}


def start_twice(night):
    change(night.spans, "c10", ended=11, last_alive=11)
    night.spans["again"] = span("c10", "crowd", 10, 12, fence=9)
    change(night.spans, "again", ended=35, last_alive=35)


def rerun_an_item(night):
    night.records["e40-1"]["state"] = "lost"
    night.item("e40-1.2", 40, 41.5, "b", attempt=2)


HARMS = {
    "a third run": ("more than max parallel", lambda n: n.run(30, 9, seconds=1)),
    "one that lives on": ("more than max parallel", lambda n: change(n.spans, "c10", last_alive=40.5)),
    "one fence for two": ("fences shared", lambda n: change(n.spans, "c50", fence=2)),
    "a slot started twice": ("double starts", start_twice),
    "a slot run and skipped": (
        "slots unaccounted for",
        lambda n: n.records.update(x=n.records["c30"] | {"run_id": "x", "count": 2}),
    ),
    "a slot not in history": ("slots unaccounted for", lambda n: n.records.pop("c30")),
    "a slot skipped below the limit": ("slots left waiting", lambda n: n.skip(50)),
    "items swapped": (
        "items on the wrong node",
        lambda n: (n.item("e40-0", 40, 40, "b", "a"), n.item("e40-1", 40, 40, "a", "b")),
    ),
    "a lost item run again": ("items twice on a node", rerun_an_item),
    "a well node's item lost": ("nodes left out", Night.lose_an_item),
    "a well node not listed": (
        "nodes left out",
        lambda n: (n.spans.pop("e40-1"), n.records.pop("e40-1"), n.records["e40"].update(total=1)),
    ),
}


def test_a_good_night_breaks_nothing():
    assert Night().broken() == set()


@pytest.mark.parametrize("case", HARMS)
def test_each_harm_is_found_by_its_own_check(case):
    (names, harm), night = HARMS[case], Night()
    harm(night)
    assert night.broken() == set(names.split(", "))


@pytest.mark.parametrize(("struck", "broken"), [("b", set()), ("a", {"nodes left out"})])
def test_only_a_struck_node_may_lose_its_item(struck, broken):
    night = Night()
    night.lose_an_item()
    night.conditions.ailments.append(Ailment(struck, Harm.KILLED, 39, 45))
    assert night.broken() == broken


@pytest.mark.parametrize(("took", "left_out"), [(0.2, True), (0.3, False)])
def test_a_node_may_be_left_out_only_while_mongodb_is_very_slow(took, left_out):
    night = Night()
    night.lose_an_item()
    writes = night.conditions.writes
    writes[:] = [write._replace(acknowledged=write.sent + took) for write in writes]
    assert ("nodes left out" in night.broken()) == left_out


def test_what_happened_is_counted():
    night = Night()
    night.lose_an_item()
    assert what_new_features_did(night.evidence()) == {
        "runs started beside another": 3,
        "slots skipped at max_parallel": 1,
        "node items started": 3,
        "node items owed to a well node": 2,
        "node items lost": 1,
    }
