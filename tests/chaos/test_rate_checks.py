"""The check of `rate_limit` is shown starts that are too close. It is 2/s, and all were sent at 10 s."""

import pytest

from tests.chaos.checker import violations
from tests.chaos.evidence import Ailment, Evidence, Harm, Receipt
from tests.chaos.made_up import change, fair_conditions, record, span
from tests.chaos.report import what_happened

WORKER, SUPERVISOR, STRANGER = 1, 2, 3
OVER = "windows over the rate limit"


class Night:
    def __init__(self):
        self.spans, self.records, self.conditions = {}, {}, fair_conditions(60)
        self.conditions.parents[WORKER] = SUPERVISOR
        for n in range(16):
            self.start(n, 10 + n // 2)

    def start(self, n, time, attempt=1):
        run_id = f"m{n}.{attempt}"
        self.spans[run_id] = span(run_id, "call", 10, time, attempt, payload={"key": n})
        change(self.spans, run_id, attempt=attempt)
        self.records[run_id] = record(run_id, "call", 10, "message", attempt=attempt)

    def keep_busy(self, pid, since, seconds):
        self.conditions.busy[pid] = [(n / 4, 5 + min(max(n / 4 - since, 0), seconds)) for n in range(240)]

    def evidence(self):
        jobs, receipts = (
            {"call": {"rate_limit": "2/s"}},
            {("call", n): Receipt(f"m{n}", 10, None) for n in range(16)},
        )
        found = list(self.spans.values()), list(self.records.values())
        return Evidence(jobs, *found, 0, 58, self.conditions, receipts)

    def broken(self):
        return {name for name, found in violations(self.evidence()).items() if found}


def retry(night, time):
    night.records["m0.1"]["state"] = "failed"
    night.start(0, time, attempt=2)


HARMS = {
    "one too soon": (OVER, lambda n: n.start(2, 10.99)),
    "one too late": (OVER, lambda n: n.start(1, 10.2)),
    "one too soon on another node": (
        OVER,
        lambda n: (change(n.spans, "m2.1", time=10.5, node="b"), n.records["m2.1"].update(node="b")),
    ),
    "a retry beyond it": (OVER, lambda n: retry(n, 17.5)),
    "a queue that stands still": ("tasks left waiting", lambda n: n.start(15, 25)),
}


def test_a_queue_may_wait_for_its_limit():
    assert Night().broken() == set()


@pytest.mark.parametrize("case", HARMS)
def test_each_harm_is_found_by_its_own_check(case):
    (names, harm), night = HARMS[case], Night()
    harm(night)
    assert night.broken() == set(names.split(", "))


@pytest.mark.parametrize(
    ("pid", "since", "seconds", "broken"),
    [
        (WORKER, 10, 0.21, set()),
        (SUPERVISOR, 10, 0.21, set()),
        (WORKER, 10, 0.19, {OVER}),
        (WORKER, 9, 1, {OVER}),
        (STRANGER, 10, 0.21, {OVER}),
    ],
)
def test_a_start_may_be_as_late_as_its_own_processes_were_busy(pid, since, seconds, broken):
    night = Night()
    night.start(1, 10.2)
    night.keep_busy(pid, since, seconds)
    assert night.broken() == broken


@pytest.mark.parametrize("harm", Harm)
def test_no_fault_is_an_excuse(harm):
    night = Night()
    night.start(1, 10.2)
    night.conditions.ailments.append(Ailment("a", harm, 5, 15))
    assert night.broken() == {OVER}


def test_what_happened_is_counted():
    night = Night()
    night.start(1, 10.2)
    night.keep_busy(WORKER, 10, 0.21)
    retry(night, 20)
    assert {
        "starts under a rate limit": 17,
        "retries under a rate limit": 1,
        "windows filled to the rate limit": 9,
        "windows excused by a busy worker": 1,
    }.items() <= what_happened(night.evidence()).items()
