"""`starting`: an interval's first slot, and what becomes of the others when the clocks change."""

import json
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronce.cli.coming import next_
from cronce.config.load import load_config
from cronce.config.problems import InvalidConfig
from cronce.node.intake.timer import SlotTrigger
from cronce.schedule import catchup
from cronce.schedule.slots import Schedule
from cronce.schedule.words import describe
from cronce.schedule.zones import load_zone
from cronce.text import iso, utc

DAY = 86400
# With days on which their clocks change: by an hour, by half of one, at midnight, or by a whole day.
CHANGES = {
    "Europe/Berlin": ("2027-03-28", "2027-10-31"),
    "America/New_York": ("2027-03-14", "2027-11-07"),
    "Australia/Lord_Howe": ("2027-04-04", "2027-10-03"),
    "America/Santiago": ("2027-04-03", "2027-09-05"),
    "America/Havana": ("2027-03-14", "2027-11-07"),
    "America/Nuuk": ("2027-03-27", "2027-10-30"),
    "Pacific/Apia": ("2011-12-30",),
}


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def coming(schedule, after, count):
    return [iso(utc(slot)) for slot in islice(schedule.slots_after(seconds(after)), count)]


def clock_first_shows(wall, zone):
    """The oracle watches a clock, and never turns a wall time into an instant."""
    instant = int(wall.replace(tzinfo=UTC).timestamp()) - 15 * 3600
    while datetime.fromtimestamp(instant, load_zone(zone)).replace(tzinfo=None) < wall:
        instant += 900
    return instant


@pytest.fixture
def load(tmp_path):
    def load(keys):
        (tmp_path / "cronce.yaml").write_text(
            "jobs:\n  a:\n    command: run\n    " + keys.replace("; ", "\n    ")
        )
        return load_config(tmp_path, {})

    return load


@pytest.mark.parametrize(("zone", "change"), [(zone, day) for zone, days in CHANGES.items() for day in days])
@pytest.mark.parametrize("every", [DAY, 14 * DAY, 5400, 36 * 3600])
def test_slots_agree_with_watching_the_clock(zone, change, every):
    for time in ("00:00", "00:30", "01:30", "01:45", "02:00", "02:15", "02:30", "03:00", "09:00", "23:30"):
        for days_before in (0, 14):
            start = datetime.fromisoformat(f"{change}T{time}") - timedelta(days_before)
            if every % DAY:
                first = clock_first_shows(start, zone)
                expected = list(range(first, first + 17 * DAY, every))
            else:
                walls = [start + timedelta(days) for days in range(0, 29, every // DAY)]
                expected = sorted({clock_first_shows(wall, zone) for wall in walls})
            schedule = Schedule(every=every, timezone=zone, starting=start.isoformat())
            assert list(islice(schedule.slots_after(0), len(expected))) == expected
            assert [schedule.next_after(slot - 1) for slot in expected] == expected
            assert schedule.span(0, expected[-1]) == (expected[0], expected[-1], len(expected))


@settings(deadline=None, max_examples=40)
@given(
    st.sampled_from(sorted(CHANGES)),
    st.sampled_from([3600, 7777, DAY, DAY + 1, 3 * DAY]),
    st.integers(-20 * DAY, 20 * DAY),
    st.integers(0, 20 * DAY),
)
def test_every_node_finds_the_same_slots_from_wherever_it_starts(zone, every, offset, length):
    change = date.fromisoformat(CHANGES[zone][-1])
    skip = (str(change + timedelta(3)),)
    schedule = Schedule(
        every=every, timezone=zone, skip_on=skip, starting=f"{change - timedelta(9)}T02:30:00"
    )
    after = seconds(f"{change}T00:00Z") + offset
    slots = [slot for slot in islice(schedule.slots_after(0), 1300) if slot > after]
    inside = [slot for slot in slots if slot <= after + length]
    assert schedule.next_after(after) == slots[0]
    assert schedule.span(after, after + length) == ((inside[0], inside[-1], len(inside)) if inside else None)


def test_every_other_friday_holds_its_hour_and_its_rhythm_past_a_skipped_day(load):
    job = load(
        "every: 2w; starting: 2027-01-08 09:00; timezone: Europe/Berlin; skip_on: 2027-04-16; jitter: 5m"
    ).jobs["a"]
    assert coming(job.rules.schedule, "2027-03-10T00:00Z", 3) == [
        "2027-03-19T08:00:00Z",
        "2027-04-02T07:00:00Z",
        "2027-04-30T07:00:00Z",
    ]
    assert job.spec.schedule == job.rules.schedule
    assert describe(job.spec.schedule) == (
        "every 14d, starting Friday 2027-01-08 09:00 (Europe/Berlin), except 2027-04-16"
    )
    slot = seconds("2027-03-19T08:00Z")
    lock = catchup.LockState(slot)
    assert catchup.decide(job.rules, lock, slot) is None
    assert catchup.decide(job.rules, lock, slot + job.rules.delay) == catchup.Run(slot)
    missed = catchup.decide(job.rules, lock, seconds("2027-04-30T07:30Z"))
    assert (missed.state, missed.span) == ("missed", (slot, seconds("2027-04-02T07:00Z"), 2))


@pytest.mark.parametrize(
    ("keys", "slot"),
    [
        ("every: 1s; starting: 0002-01-01", "2027-06-01T00:00:01Z"),
        ("every: 1d; starting: 0002-01-01 09:00; timezone: Europe/Berlin", "2027-06-01T07:00:00Z"),
        ("every: 1w; starting: 1900-01-01 09:00", "2027-06-07T09:00:00Z"),
        ("every: 1s; starting: 2398-12-31 23:59:59; timezone: Etc/GMT+12", "2399-01-01T11:59:59Z"),
        ("every: 36500d; starting: 2398-01-01", "2398-01-01T00:00:00Z"),
    ],
)
def test_it_may_be_far_away(load, keys, slot):
    config = load(keys)
    assert (coming(config.jobs["a"].rules.schedule, "2027-06-01T00:00Z", 1), config.warnings) == ([slot], [])


@pytest.mark.parametrize(
    ("typed", "time"),
    [
        ("2027-01-08 09:00", "09:00:00"),
        ("'2027-01-08T09:00'", "09:00:00"),
        ("2027-01-08t09:00:30", "09:00:30"),
        ("2027-1-8  9:00", "09:00:00"),
        ("2027/01/08, 09:00", "09:00:00"),
        ("2027-01-08", "00:00:00"),
        ("2027-01-08T09:00:00.000Z", "09:00:00"),
        ("2027-01-08 09:00 UTC", "09:00:00"),
        ("2027-01-08T09:00+05:30; timezone: Asia/Kolkata", "09:00:00"),
        ("2027-01-08 09:00 -0500; timezone: America/New_York", "09:00:00"),
    ],
)
def test_it_is_published_in_one_form(load, typed, time):
    published = load(f"every: 1d; starting: {typed}").jobs["a"].spec.published
    assert published["schedule"]["starting"] == f"2027-01-08T{time}"


def test_a_schedule_without_it_is_published_without_it():
    assert Schedule(every=60).to_fields() == {"every": 60, "timezone": "UTC"}


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("09:00", "'09:00': must be a date"),
        ("01/08/2027", "as in 2027-01-08 09:00"),
        ("2027-01-08 9pm", "24-hour"),
        ("2027-01-08 09:00 CET", "the zone goes in `timezone`"),
        ("2027-01-08 09:00:00.5", "must be a date"),
        ("2027-02-30", "'2027-02-30': the day"),
        ("2027-01-08 24:00", "the hour"),
        ("9999-01-01", "2398"),
        ("0001-01-01", "the year"),
        ("[2027-01-08]", "must be text"),
        ("2027-01-08T09:00Z; timezone: Europe/Berlin", "or write 2027-01-08 10:00"),
        ("2027-07-08T09:00+01:00; timezone: Europe/Berlin", "or write 2027-07-08 10:00"),
        ("2027-01-08T09:00+01:00", "set `timezone`"),
    ],
)
def test_other_forms_are_mistakes(load, typed, words):
    with pytest.raises(InvalidConfig) as caught:
        load(f"every: 1d; starting: {typed}")
    [problem] = caught.value.problems
    assert (problem.place.line, words in problem.message) == (5, True), problem


def test_the_timer_waits_for_it_and_follows_the_clocks(load):
    job = load("every: 1d; starting: 2127-03-29 09:00; timezone: Europe/Berlin; jitter: 5m").jobs["a"]
    clock = SimpleNamespace(now=lambda: seconds("2027-01-01T00:00Z"), ahead_of_wall=lambda: 0)
    trigger = SlotTrigger(job.rules.schedule, job.rules.delay, [job], clock, lambda: False)
    first = trigger.get_next_fire_time(None, utc(clock.now()))
    second = trigger.get_next_fire_time(first, first)
    assert [iso(utc(trigger.slot_of(each))) for each in (first, second)] == [
        "2127-03-29T08:00:00Z",
        "2127-03-30T07:00:00Z",
    ]


def test_next_begins_with_it(load, tmp_path, capfd):
    load("every: 2w; starting: 2127-01-08 09:00; timezone: Asia/Tokyo")
    next_("a", count=2, as_json=True, config=tmp_path)
    assert json.loads(capfd.readouterr().out) == ["2127-01-08T00:00:00Z", "2127-01-22T00:00:00Z"]
