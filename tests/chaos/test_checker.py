"""Each check is shown evidence of the one thing that it is there to find."""

import pytest

from tests.chaos import test_join_checks, test_key_checks, test_parallel_checks, test_rate_checks
from tests.chaos.checker import CHECKS, violations
from tests.chaos.evidence import Evidence, Receipt
from tests.chaos.made_up import HANDED_BACK, change, fair_conditions, record, span

JOBS = {
    "tick": {"every": 10},
    "queue": {},
    "spread": {"every": 20, "for_each": {"shards": 2}},
    "summary": {"after": "spread"},
}


def message(n):
    return {"key": f"k{n}", "group": "g", "n": n}


def miss(spans, records, run_id):
    del spans[run_id]
    records[run_id] |= {"state": "missed", "attempt": 0}


def miss_everything(spans, records):
    """Until the faults have ended."""
    for run_id in ("s20-0", "s20-1", "f20"):
        del spans[run_id], records[run_id]
    for run_id in ("t10", "t20"):
        miss(spans, records, run_id)
    records["s20"] = record("s20", "spread", 20, "slot", state="missed", attempt=0)


def good_night():
    """The spans and the records, by run id."""
    spans = [
        span("t10", "tick", 10, 10),
        span("t20", "tick", 20, 20, fence=2),
        span("t30", "tick", 30, 30, fence=3),
        span("m0", "queue", 5, 5, payload=message(0)),
        span("m1", "queue", 5, 7, payload=message(1)),
        span("s20-0", "spread", 20, 20, shard=0),
        span("s20-1", "spread", 20, 21, shard=1),
        span("f20", "summary", 20, 23, parent={"run_id": "s20"}),
        span("s40-0", "spread", 40, 40, shard=0),
        span("f40", "summary", 40, 43, fence=2, parent={"run_id": "s40"}),
    ]
    records = [
        *(record(f"t{slot}", "tick", slot, "slot") for slot in (10, 20)),
        *(record(f"m{n}", "queue", 5, "message") for n in (0, 1)),
        *(record(f"s20-{n}", "spread", 20, "item") for n in (0, 1)),
        record("s20", "spread", 20, "slot", total=2, failed=0),
        record("f20", "summary", 20, "follower", parent_run_id="s20"),
    ]
    return {each.run_id: each for each in spans}, {each["run_id"]: each for each in records}


def broken(spans, records):
    acknowledged = {("queue", f"k{n}"): Receipt(f"m{n}", 5, "g") for n in (0, 1)}
    evidence = Evidence(
        JOBS, list(spans.values()), list(records.values()), 0, 25, fair_conditions(25), acknowledged
    )
    return {name for name, found in violations(evidence).items() if found}


HARMS = [
    ("double starts", lambda s, r: s.update(again=span("t30", "tick", 30, 35, fence=4))),
    ("early starts", lambda s, r: change(s, "t20", time=19.9)),
    ("overlaps", lambda s, r: change(s, "t10", last_alive=20.5)),
    ("overlaps", lambda s, r: change(s, "m0", last_alive=7.5)),
    ("runs beside items", lambda s, r: change(s, "s40-0", time=21.5, last_alive=22)),
    ("runs beside items", lambda s, r: s.update(whole=span("s30", "spread", 30, 40.5))),
    ("runs of another kind", lambda s, r: change(s, "s20-0", payload={"written_for": "slot"})),
    ("runs of another kind", lambda s, r: change(s, "t10", payload={"written_for": "item"})),
    ("tokens gone down", lambda s, r: change(s, "t30", fence=1)),
    ("slots unaccounted for, untrue history", lambda s, r: r.pop("t10")),
    ("slots unaccounted for, slots left waiting", lambda s, r: (s.pop("t10"), r.pop("t10"))),
    (
        "slots unaccounted for",
        lambda s, r: r.update(x=record("x", "tick", 0, "slot", state="missed", count=2)),
    ),
    ("untrue history", lambda s, r: change(s, "t10", ended=None)),
    ("untrue history", lambda s, r: r["t10"].update(HANDED_BACK)),
    ("untrue history", lambda s, r: r.pop("m0")),
    ("stuck locks", lambda s, r: s.pop("t30")),
    ("tasks lost, tasks left waiting", lambda s, r: (s.pop("m1"), r.pop("m1"))),
    ("tasks lost", lambda s, r: (s.pop("f20"), r.pop("f20"))),
    ("tasks out of order", lambda s, r: change(s, "m1", time=2, last_alive=3)),
    ("completed early", lambda s, r: change(s, "f20", time=21.5)),
    ("completed early", lambda s, r: (s.pop("s20-1"), r.pop("s20-1"))),
    ("completed twice", lambda s, r: r.update(x=r["f20"] | {"run_id": "x", "state": "lost"})),
    ("slots left waiting", lambda s, r: miss(s, r, "t10")),
    ("slots left waiting", miss_everything),
    ("tasks left waiting", lambda s, r: change(s, "m1", time=12, last_alive=13)),
]


def test_a_good_night_breaks_nothing():
    assert broken(*good_night()) == set()


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("run_id", ["t10", "f20"])
def test_an_attempt_that_was_handed_back_breaks_nothing(run_id, recorded):
    spans, records = good_night()
    if recorded:
        records["first"] = records[run_id] | HANDED_BACK | {"run_id": "first"}
    records[run_id]["attempt"] = 2
    change(spans, run_id, attempt=2)
    assert broken(spans, records) == set()


@pytest.mark.parametrize(("name", "harm"), HARMS)
def test_each_harm_is_found_by_its_own_check(name, harm):
    spans, records = good_night()
    harm(spans, records)
    assert broken(spans, records) == set(name.split(", "))


def test_every_check_has_a_harm():
    others = (test_join_checks, test_key_checks, test_parallel_checks, test_rate_checks)
    harms = [*HARMS, *(harm for module in others for harm in module.HARMS.values())]
    named = {name for names, _ in harms for name in names.split(", ")}
    assert named == {check.__name__.replace("_", " ") for check in CHECKS}
