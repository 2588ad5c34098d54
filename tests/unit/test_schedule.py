import json
from datetime import datetime
from itertools import islice, pairwise
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cronce.schedule import turns
from cronce.schedule.cron import parse_cron
from cronce.schedule.fields import ScheduleError
from cronce.schedule.slots import Schedule
from cronce.schedule.words import describe
from cronce.text import iso, utc

CASES = json.loads((Path(__file__).parents[1] / "data/cron.json").read_text())


def coming(schedule, after, count):
    start = datetime.fromisoformat(after).timestamp()
    return [iso(utc(slot)) for slot in islice(schedule.slots_after(start), count)]


@pytest.mark.parametrize("case", [c for c in CASES if "expect" in c], ids=lambda c: c["id"])
def test_slots_match_the_reference_implementations(case):
    schedule = Schedule((case["cron"],), timezone=case["timezone"])
    assert coming(schedule, case["after"], 4) == case["expect"]


@pytest.mark.parametrize(
    "expression",
    [c["cron"] for c in CASES if "error" in c]
    + ["*/0 * * * *", "5-1 * * * *", "1,,2 * * * *", "0 0 0 1 * MON", "0 0 * * 1#6", "² * * * *", "@dayly"],
)
def test_bad_expressions_are_refused(expression):
    with pytest.raises(ScheduleError):
        parse_cron(expression)


def test_a_numeric_weekday_in_six_fields_warns_unless_the_dialect_is_given():
    assert "Monday" in parse_cron("0 0 8 ? * 1").warnings[0]
    assert not parse_cron("0 0 8 ? * 1", "quartz").warnings
    assert not parse_cron("0 0 8 ? * MON#2").warnings
    assert coming(Schedule(("0 0 8 ? * 1",), "quartz"), "2027-02-10T00:00Z", 1) == ["2027-02-14T08:00:00Z"]


def test_intervals_count_from_the_epoch():
    assert coming(Schedule(every=7 * 86400), "2027-03-01T00:00Z", 1) == ["2027-03-04T00:00:00Z"]


def test_a_list_fires_once_where_its_expressions_meet():
    slots = coming(Schedule(("0 */12 * * *", "0 6,12 * * *")), "2027-03-01T01:00Z", 3)
    assert slots == ["2027-03-01T06:00:00Z", "2027-03-01T12:00:00Z", "2027-03-02T00:00:00Z"]


@pytest.mark.parametrize("timing", [{"cron": ("0 1 * * *",)}, {"every": 86400}])
def test_skipped_days_have_no_slots(timing):
    skips = ("2027-01-03..2027-01-05", "holidays:DE-BY", "2027-01-07")
    schedule = Schedule(**timing, timezone="Europe/Berlin", skip_on=skips)
    assert coming(schedule, "2026-12-31T12:00Z", 2) == ["2027-01-02T00:00:00Z", "2027-01-08T00:00:00Z"]


def test_a_year_of_seconds_is_counted_across_both_clock_changes():
    assert Schedule(("* * * * * *",), timezone="Europe/Berlin").span(1.8e9, 1.8e9 + 31536000).size == 31536000


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("30 2 * * *", "at 02:30"),
        ("0 7 * * 7", "at 07:00, only on Sunday"),
        ("0 0 8 ? * 2 *", "at 08:00, only on Monday"),
        ("0 4 1 * 5", "at 04:00, on day 1 of the month; and at 04:00, only on Friday"),
    ],
)
def test_words_follow_our_reading(expression, words):
    assert describe(Schedule((expression,))) == words


def test_each_claim_moves_the_first_node_to_the_end():
    for version in range(9):
        ranks = [turns.rank("job", version, position, 3) for position in range(3)]
        assert sorted(ranks) == [0, 1, 2]
        assert turns.rank("job", version + 1, ranks.index(0), 3) == 2


ZONES = ["UTC", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Africa/Cairo", "America/Nuuk"]
CHANGES = ["03-14", "03-28", "04-04", "04-30", "09-05", "10-03", "10-29", "10-31", "11-07"]
expressions = st.tuples(
    st.sampled_from(["0", "30", "*/20", "0,45", "10-50/20"]),
    st.sampled_from(["*", "0", "1", "2", "23", "0-3", "*/2", "0,23"]),
    st.sampled_from(["*", "*", "*/2", "L", "15W"]),
    st.just("*"),
    st.sampled_from(["*", "*", "0", "5-7", "0L"]),
).map(" ".join)
schedules = st.one_of(
    st.builds(
        Schedule, st.lists(expressions, min_size=1, max_size=2).map(tuple), timezone=st.sampled_from(ZONES)
    ),
    st.builds(Schedule, every=st.integers(1, 200_000), timezone=st.sampled_from(ZONES)),
)
starts = st.builds(
    lambda day, shift: datetime.fromisoformat(f"2027-{day}T00:00Z").timestamp() + shift,
    st.sampled_from(CHANGES),
    st.floats(-86400, 43200),
)


@seed(1)
@settings(max_examples=600, deadline=None, database=None)
@given(schedules, starts, st.floats(0, 0.999))
def test_slots_increase_and_do_not_depend_on_the_starting_instant(schedule, start, fraction):
    slots = list(islice(schedule.slots_after(start), 12))
    assert slots[0] > start
    for earlier, later in pairwise(slots):
        assert earlier < later
        assert schedule.next_after(earlier + (later - earlier) * fraction) == later
    assert schedule.span(start, slots[-1]) == (slots[0], slots[-1], 12)
