"""Addresses, zones and axes, as values."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from starlette.datastructures import QueryParams

from cronce.errors import UsageError
from cronce.text import iso
from cronce.web.charts import time_ticks
from cronce.web.clocks import Clocks
from cronce.web.pages.asking import Asked

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)


def asked(query):
    return Asked.of(QueryParams(query))


@pytest.mark.parametrize(
    ("query", "start", "end"),
    [
        ("job=&from=&to=&state=", None, None),
        ("from=2027-02-01T02:30", "2027-02-01T02:30:00Z", None),
        ("from=2027-02-01T02:30&timezone=asia/tokyo", "2027-01-31T17:30:00Z", None),
        ("to=2027-02-01T02:30:00+01:00&timezone=Asia/Tokyo", None, "2027-02-01T01:30:00Z"),
        ("from=2027-02-01 02:30", "2027-02-01T02:30:00Z", None),
        ("window=1h", "2027-03-01T11:00:00Z", None),
        ("window=1h&to=2027-02-01", "2027-01-31T23:00:00Z", "2027-02-01T00:00:00Z"),
        ("window=1h&from=2027-02-01", "2027-02-01T00:00:00Z", None),
        ("window=36500d", "1970-01-01T00:00:00Z", None),
        (
            "from=2026-10-25T02:30&to=2026-10-25T02:30&timezone=Europe/Berlin",
            "2026-10-25T00:30:00Z",
            "2026-10-25T01:30:00Z",
        ),
    ],
)
def test_a_range(query, start, end):
    which = asked(query).filter(NOW)
    assert [moment and iso(moment) for moment in (which.start, which.end)] == [start, end]


def test_names_and_states_are_taken_as_people_type_them_and_a_key_as_it_is():
    which = asked("job=%20backup%20&key=%20a&state=Timed out&state=FAILED").filter(NOW)
    assert (which.job, which.key, which.states) == ("backup", " a", ("timed_out", "failed"))


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("from=soon", "`from` is 'soon': write a time"),
        ("window=1M", "`window` is '1M'"),
        ("to=2027-01-01&timezone=Berlin", "Europe/Berlin"),
        ("from=2027-01-02&to=2027-01-01", "swap them"),
    ],
)
def test_a_mistake_names_its_field(query, words):
    with pytest.raises(UsageError, match=words):
        asked(query).filter(NOW)


def test_last_night_is_that_of_the_zone():
    night = Asked.last_night(NOW, ZoneInfo("Pacific/Auckland"))
    assert night == {"from": "2027-03-01T18:00", "to": "2027-03-02T09:00", "timezone": "Pacific/Auckland"}


@pytest.mark.parametrize(
    ("cookie", "shown"),
    [
        ("", "12:00:00 UTC"),
        ("viewer%3AEurope%2FBerlin", "13:00:00 CET"),
        ("viewer:Asia/Dubai", "16:00:00 UTC+04"),
        ("utc:Europe/Berlin", "12:00:00 UTC"),
        ("job:Europe/Berlin", "12:00:00 UTC"),
        ("what:../../etc", "12:00:00 UTC"),
    ],
)
def test_the_cookie_chooses_the_zone(cookie, shown):
    assert Clocks.of({"cronce_times": cookie}).stamp(NOW) == f"2027-03-01 {shown}"


def test_times_in_a_sentence_follow_the_choice_and_a_key_stays_as_it_is():
    sentence = "due 2027-03-01T12:00:00Z (in 5m), for the key '2027-03-01T12:00:00Z'"
    shown = Clocks(viewer="Asia/Tokyo").in_sentences(sentence)
    assert shown == "due 2027-03-01 21:00:00 JST (in 5m), for the key '2027-03-01T12:00:00Z'"


def test_an_axis_has_round_times_of_its_zone():
    ticks = time_ticks(NOW, NOW.replace(hour=16), ZoneInfo("Asia/Kolkata"))
    assert ticks == [(12.5, "18:00"), (37.5, "19:00"), (62.5, "20:00"), (87.5, "21:00")]
