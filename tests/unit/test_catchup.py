"""What is decided about the slots that a job owes. Here a job has a slot every 100 seconds."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronce.schedule.catchup import (
    GUARD,
    NEVER,
    OVERDUE_AFTER,
    OVERLAP,
    PAUSED,
    TOO_LATE,
    LockState,
    Pass,
    Replace,
    Run,
    SlotRules,
    decide,
    reschedule,
)
from cronce.schedule.slots import Schedule, Span

EVERY_100 = Schedule(every=100)
RULES = SlotRules(EVERY_100)
IDLE = LockState(1000)
BUSY = LockState(1000, busy=True, locked_at=900)


def skipped(first, last, reason):
    return Pass(Span(first, last, (last - first) // 100 + 1), "skipped", reason)


def missed(first, last):
    return skipped(first, last, TOO_LATE)._replace(state="missed")


def steps(rules, lock, now):
    """Every decision up to the first that is not a pass."""
    found = []
    while isinstance(step := decide(rules, lock, now), Pass):
        found.append(step)
        lock = lock._replace(next_slot=rules.schedule.next_after(step.span.last))
    return found if step is None else [*found, "replace" if isinstance(step, Replace) else step]


@pytest.mark.parametrize(
    ("keys", "now", "expected"),
    [
        ({}, 999.999, []),
        ({}, 1000, [Run(1000)]),
        ({"delay": 7.5}, 1007.4, []),
        ({"delay": 7.5}, 1007.5, [Run(1000)]),
        ({"delay": 250}, 1250, [Run(1000)]),
        ({}, 1099, [Run(1000)]),
        ({}, 1100, [missed(1000, 1000), Run(1100)]),
        ({}, 1570, [missed(1000, 1400), Run(1500)]),
        ({"catchup_window": 65}, 1570, [missed(1000, 1400), missed(1500, 1500)]),
        ({"catchup_window": 0}, 1530, [missed(1000, 1400), Run(1500)]),
        ({"catchup": "none"}, 1060, [Run(1000)]),
        ({"catchup": "none"}, 1061, [missed(1000, 1000)]),
        ({"catchup": "none"}, 1510, [missed(1000, 1400), Run(1500)]),
        ({"catchup": "all"}, 1570, [Run(1000, behind=True)]),
        ({"catchup": "all", "catchup_window": 270}, 1570, [missed(1000, 1200), Run(1300, behind=True)]),
        # However short the window, a slot that is not overdue runs.
        ({"catchup": "all", "catchup_window": 5}, 1530, [missed(1000, 1400), Run(1500)]),
    ],
)
def test_catching_up(keys, now, expected):
    assert steps(replace(RULES, **keys), IDLE, now) == expected


@pytest.mark.parametrize(
    ("overlap", "lock", "now", "expected"),
    [
        ("skip", BUSY, 1200, [skipped(1000, 1200, OVERLAP)]),
        ("wait", BUSY, 1000, []),
        ("wait", BUSY, 1200, [skipped(1000, 1100, OVERLAP)]),
        ("replace", BUSY, 1000, ["replace"]),
        ("replace", BUSY, 1100, [skipped(1000, 1000, OVERLAP), "replace"]),
        # Nobody looked while it ran.
        (
            "skip",
            IDLE._replace(locked_at=900, ended_at=1150),
            1200,
            [skipped(1000, 1100, OVERLAP), Run(1200)],
        ),
        ("skip", IDLE._replace(locked_at=900, ended_at=1000), 1000, [Run(1000)]),
        (
            "wait",
            IDLE._replace(locked_at=900, ended_at=1190),
            1191,
            [skipped(1000, 1000, OVERLAP), Run(1100)],
        ),
        (
            "wait",
            IDLE._replace(locked_at=900, ended_at=1090),
            1100,
            [skipped(1000, 1000, OVERLAP), Run(1100)],
        ),
        # A slot that was there before the run began, or behind a backlog, is not an overlap.
        ("skip", BUSY._replace(locked_at=1000.5), 1001, []),
        ("skip", BUSY._replace(behind=True), 1200, []),
        ("replace", BUSY._replace(behind=True), 1200, []),
    ],
)
def test_overlap(overlap, lock, now, expected):
    assert steps(replace(RULES, overlap=overlap), lock, now) == expected


@pytest.mark.parametrize(
    ("catchup", "ended_at", "guard_until", "behind"),
    [
        ("all", 1050, NEVER, True),
        ("all", 990, 1050, True),
        ("all", 990, 995, False),
        ("latest", 1050, NEVER, False),
    ],
)
def test_a_backlog_lasts_until_a_slot_need_not_wait_for_it(catchup, ended_at, guard_until, behind):
    lock = IDLE._replace(behind=True, locked_at=960, ended_at=ended_at, guard_until=guard_until)
    assert steps(replace(RULES, catchup=catchup), lock, 1050) == [Run(1000, behind)]


@given(st.integers(1100, 3000), st.integers(1, 95))
def test_runs_that_fit_their_interval_catch_up_on_all_and_lose_no_slot(now, takes):
    rules, lock = replace(RULES, catchup="all"), IDLE
    for slot in range(1000, 50_000, 100):
        now = max(now, slot)
        run = decide(rules, lock, now)
        assert isinstance(run, Run) and run.slot == slot
        lock = LockState(slot + 100, behind=run.behind, locked_at=now, ended_at=now + takes)
        now += takes
    assert not lock.behind


def test_a_slot_that_waited_for_a_long_run_is_not_overdue():
    lock = IDLE._replace(locked_at=900, ended_at=1090)
    assert steps(replace(RULES, overlap="wait", catchup="none"), lock, 1091) == [Run(1000)]


def test_the_drift_guard_skips_the_slots_inside_it_and_holds_back_one_that_waited():
    guarded = IDLE._replace(locked_at=900, ended_at=910, guard_until=1200)
    assert steps(RULES, guarded, 1000) == [skipped(1000, 1000, GUARD)]
    assert steps(RULES, guarded, 1200) == [skipped(1000, 1100, GUARD), Run(1200)]
    waited, rules = guarded._replace(ended_at=1010, guard_until=1040), replace(RULES, overlap="wait")
    assert (steps(rules, waited, 1039), steps(rules, waited, 1040)) == ([], [Run(1000)])


def test_the_slots_of_a_pause_are_skipped_even_if_nobody_looked_until_it_was_over():
    assert steps(RULES, IDLE._replace(paused=True, paused_at=950), 1200) == [skipped(1000, 1200, PAUSED)]
    resumed = IDLE._replace(paused_at=950, resumed_at=1150)
    assert steps(replace(RULES, catchup="all"), resumed, 1200) == [skipped(1000, 1100, PAUSED), Run(1200)]


@pytest.mark.parametrize(
    ("next_slot", "now", "new", "expected"),
    [
        (1000, 950, 70, (None, 980)),
        (None, 950, 70, (None, 980)),
        (1000, 950, None, (None, None)),
        (1000, 1001, 70, (None, 1000)),
        (1000, 1201, 70, (Span(1000, 1100, 2), 1200)),
        (1000, 1270, 500, (Span(1000, 1200, 3), 1500)),
        # Keeping 1000 would make the new schedule owe 1002, which is past.
        (1000, 1003, 3, (Span(1000, 1000, 1), 1005)),
    ],
)
def test_a_new_schedule_starts_from_now(next_slot, now, new, expected):
    assert reschedule(EVERY_100, Schedule(every=new), next_slot, now) == expected


instants = st.floats(500, 2500)
times = st.just(NEVER) | instants
any_rules = st.builds(
    SlotRules,
    st.sampled_from([Schedule(every=1), Schedule(every=20), EVERY_100]),
    st.sampled_from([0, 0.333, 130.5]),
    st.sampled_from(["skip", "wait", "replace"]),
    st.sampled_from(["latest", "all", "none"]),
    st.sampled_from([0, 30, 300, 3600]),
)
any_lock = st.builds(
    LockState, st.just(1000), st.booleans(), st.booleans(), times, times, times, st.booleans(), times, times
)


@settings(max_examples=1000, deadline=None, derandomize=True, database=None)
@given(any_rules, any_lock, instants)
def test_decisions_take_the_slots_in_order_and_only_those_that_have_arrived(rules, lock, now):
    every, coming = rules.schedule.every, lock.next_slot
    for step in steps(rules, lock, now):
        if isinstance(step, Pass):
            assert step.span == (coming, coming + (step.span.size - 1) * every, step.span.size)
            assert step.span.size > 0
            assert step.span.last + rules.delay <= now
            if step.state == "missed":
                arrived = step.span.last + rules.delay
                assert now - arrived > OVERDUE_AFTER or arrived + every <= now
            coming = step.span.last + every
        elif isinstance(step, Run):
            assert step.slot == coming
            assert max(step.slot + rules.delay, lock.guard_until) <= now
            assert not (lock.busy or lock.paused)
