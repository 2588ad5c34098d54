"""Schedules and values as people type them."""

import re
from datetime import UTC, datetime
from itertools import islice

import pytest

from cronce.config.load import load_config
from cronce.config.problems import InvalidConfig
from cronce.operations.jobs import schedule_in_words
from cronce.schedule.cron import parse_cron
from cronce.schedule.fields import ScheduleError
from cronce.schedule.slots import Schedule
from cronce.text import parse_duration, utc


@pytest.fixture
def load(tmp_path):
    def load(keys):
        (tmp_path / "cronce.yaml").write_text(f"jobs:\n  b: {{command: x}}\n  a: {{call: 'a:b', {keys}}}\n")
        return load_config(tmp_path, {})

    return load


def slots(schedule, count, year=2027):
    return list(islice(schedule.slots_after(datetime(year, 1, 1, tzinfo=UTC).timestamp()), count))


def dates(expression, count, year=2027):
    return " ".join(f"{utc(slot):%m-%d}" for slot in slots(Schedule((expression,)), count, year))


@pytest.mark.parametrize(
    ("expression", "fix"),
    [
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", 'set `timezone` to Asia/Tokyo, and keep only "0 9 * * *"'),
        ("tz=UTC @daily", 'set `timezone` to UTC, and keep only "@daily"'),
        ("0 9 * * * Europe/Berlin", "set `timezone` to Europe/Berlin"),
        ("0 9 * * MON/TUE", "the step in the day of the week"),
        ("0 7 * * ? *", '"0 0 7 * * ? *"'),
        ("0/15 9 ? * 2-6 2027", '"0 0/15 9 ? * 2-6 2027"'),
        ("0 9 * * MON-FRI *", '"0 0 9 * * MON-FRI *"'),
        ("cron(0 7 L * ? *)", '"0 0 7 L * ? *"'),
        ("cron(0 7 * * *)", 'write "0 7 * * *"'),
        ("0 0 24 * * *", "the hour is '24'"),
        ("rate(15 minutes)", "`every: 15m`"),
        ("Rate(1 day)", "`every: 1d`"),
        ("@every 1h30m", "`every: 1h30m`"),
        ("at(2027-03-01T09:05:00)", '"0 5 9 1 3 ? 2027"'),
        ("Daily", '"@daily"'),
        ("0 0 22 1-7 * SAT", '"0 0 22 ? * SAT#1"'),
        ("0 0 0 1 1 ? 2030-2027", "earlier year first"),
        ("0 0 L-31W * *", "at most 30 days"),
        ("0 0 L-3W * FRI", "list of two schedules"),
        ("0 0 * * month", "SUN to SAT"),
    ],
)
def test_a_refusal_gives_the_fix(expression, fix):
    with pytest.raises(ScheduleError, match=re.escape(fix)):
        parse_cron(expression)


@pytest.mark.parametrize(
    ("form", "wrapped", "hint"),
    [
        ("0 0 {} * * ?", "22-4/3", "22,1,4"),
        ("0 0 {} * * ?", "22-4", "22-23,0-4"),
        ("{} 0 0 * * ?", "50-10/7", "50,57,4"),
        ("0 5,{} 0 * * ?", "45-15/10", "45,55,5,15"),
        ("0 0 0 {} * ?", "28-3/2", "28,30,1,3"),
        ("0 0 0 1 {} ?", "november-March/2", "NOV,JAN,MAR"),
        ("0 0 0 ? * {}", "FRI-TUE/2", "FRI,SUN,TUE"),
        ("0 0 0 ? * {}", "SAT-MON", "SAT,SUN-MON"),
    ],
)
def test_the_hint_for_a_wrapped_range_fires_as_quartz_would(form, wrapped, hint):
    with pytest.raises(ScheduleError, match=f"write {hint}$"):
        parse_cron(form.format(wrapped))
    assert slots(Schedule((form.format(hint),)), 30) == slots(Schedule((form.format(wrapped),), "quartz"), 30)


@pytest.mark.parametrize(
    ("day", "year", "expected"),
    [
        ("L-3W", 2027, "01-28 02-25 03-29"),
        ("L-3W", 2028, "01-28 02-25 03-28"),
        ("l-0w", 2027, "01-29 02-26 03-31"),
        # The 1st of May is a Saturday, and shorter months have no such day.
        ("L-30W", 2027, "03-01 05-03 07-01"),
    ],
)
def test_the_workday_nearest_to_a_day_before_the_last(day, year, expected):
    assert dates(f"0 0 0 {day} * ? *", 3, year) == expected


@pytest.mark.parametrize(
    ("typed", "published"),
    [
        ("0 0 * * saturday", "0 0 * * SAT"),
        ("0 0 * April-JULY/2,Sept Monday-friday,Sundays", "0 0 * APR-JUL/2,SEP MON-FRI,SUN"),
        ("0 0 0 ? * fridayL,Tues#2,thurs *", "0 0 0 ? * FRIL,TUE#2,THU *"),
        ("0  0 l jan mon-fri", "0  0 l jan mon-fri"),
        ("@Daily", "@Daily"),
    ],
)
def test_names_are_published_as_release_1_reads_them(load, typed, published):
    assert load(f"schedule: '{typed}'").jobs["a"].spec.published["schedule"]["cron"] == [published]
    assert slots(Schedule((typed,)), 20) == slots(Schedule((published,)), 20)


def test_a_job_keeps_the_digest_that_release_1_gave_it(load):
    job = load("schedule: ['0  0 l jan mon-fri', '@Daily'], overlap: wait, timezone: Asia/Tokyo").jobs["a"]
    assert job.definition == "5a80624911dfbd00"


@pytest.mark.parametrize(
    ("expressions", "dialect"),
    [
        (("0 0 0 L-3W * ? *",), None),
        (("0 0 0 L-28W,15,LW FEB-APR ?", "0 0 1 ? * 2"), "quartz"),
        (("0 0 0 L-28W 2 ? 2096-2110,2028",), None),
        (("0/30 2 L-3W,L-4W 3,10 *", "0 0 1 1 7"), "unix"),
        (("0 0/30 2 L-3W 3,10 ?",), "spring"),
    ],
)
def test_a_day_near_the_last_is_published_without_that_form(load, expressions, dialect):
    job = load(f"schedule: {list(expressions)}, dialect: {dialect or 'null'}, timezone: Europe/Berlin").jobs[
        "a"
    ]
    assert set(job.spec.published["schedule"]) <= {"cron", "dialect", "timezone"}
    assert not re.search(r"L-[0-9]+W", str(job.spec.published["schedule"]))
    published = Schedule.from_fields(job.spec.published["schedule"])
    assert published == job.rules.schedule
    for year in (2027, 2099):
        assert slots(published, 30, year) == slots(
            Schedule(expressions, dialect, None, "Europe/Berlin"), 30, year
        )


def test_a_day_near_the_last_is_shown_as_it_was_meant(load):
    words = schedule_in_words(load("schedule: '0 0 L-3W * *'").jobs["a"].spec)
    assert words == "at 00:00, on the weekday nearest to 3 days before the last day of the month"


@pytest.mark.parametrize(
    ("days", "meant"),
    [
        ("1-7 * SAT", "SAT#1"),
        ("8-14 * 2", "TUE#2"),
        ("15,16,17,18,19,20,21 * 7", "SUN#3"),
        ("22-28 * monday", "MON#4"),
        ("29-31 * FRI", "FRI#5"),
        ("25-31 * FRI", "FRIL"),
        ("22-31 * FRI", "FRIL"),
        ("L * FRI", "FRIL"),
        ("7-14 * WED", "WED#2"),
        ("1-7,15-21 * MON", "MON#1,MON#3"),
        ("1,15 * FRI", None),
        ("1-7 * *", None),
        ("*/2 * FRI", None),
    ],
)
def test_a_week_of_dates_with_a_weekday_points_to_the_nth_weekday(days, meant):
    hints = [warning.split('"')[1] for warning in parse_cron(f"0 22 {days}").warnings]
    assert hints == ([f"0 22 * * {meant}"] if meant else [])


def test_a_week_of_dates_with_a_weekday_still_fires_on_either():
    assert dates("0 22 1-7 * SAT", 9).endswith("01-06 01-07 01-09 01-16")


def test_a_step_in_the_weekday_counts_from_monday_only_in_spring():
    assert parse_cron("0 0 0 * * */2").days.weekdays == {1, 3, 5, 0}
    assert parse_cron("0 0 * * */2").days.weekdays == {0, 2, 4, 6}
    assert parse_cron("0 0 0 ? * */2", "quartz").days.weekdays == {0, 2, 4, 6}
    assert "Quartz counts from" in parse_cron("0 0 0 ? * */2").warnings[0]


@pytest.mark.parametrize(
    "keys",
    [
        "overlap: SKIP, catchup: None, on_lost: Rerun, on_disconnect: CONTINUE, worker: Fresh",
        "after: b, when: ALWAYS, same_node: tRUE, drift_guard: AUTO",
        "schedule: '0 0 22-2 ? * 2', dialect: Quartz",
        "notify: {to: 'json://localhost', events: [FAILURE, Late]}",
        "every: 1H30M, timeout: 30S, jitter: 500MS, retry_delay: 1M30S, skip_on: 'Holidays:de'",
    ],
)
def test_letter_case_does_not_matter_in_a_choice(load, keys):
    typed, plain = load(keys), load(keys.lower())
    assert (typed.jobs["a"].keys, typed.jobs["a"].spec) == (plain.jobs["a"].keys, plain.jobs["a"].spec)
    assert typed.warnings == plain.warnings


def test_a_zone_is_published_in_its_own_letter_case(load):
    assert load("timezone: america/new_york").jobs["a"].spec.published["schedule"] == {
        "timezone": "America/New_York"
    }


@pytest.mark.parametrize("typed", ["1M", "3 M", "1M2D"])
def test_a_capital_m_that_could_be_months_is_refused(typed):
    with pytest.raises(ValueError, match="minutes or months"):
        parse_duration(typed)


def test_an_alias_in_capitals_is_told_that_it_needs_quotes(load):
    with pytest.raises(InvalidConfig, match='needs quotes: "@Daily"'):
        load("schedule: @Daily")
