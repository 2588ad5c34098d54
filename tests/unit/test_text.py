from datetime import UTC, datetime, timedelta, timezone

import pytest

from cronce import text


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("500ms", 0.5),
        ("30", 30),
        ("1.5", 1.5),
        ("5m", 300),
        ("1h30m", 5400),
        ("1h 30m", 5400),
        ("2w", 1209600),
    ],
)
def test_durations_are_read(written, seconds):
    assert text.parse_duration(written) == seconds


@pytest.mark.parametrize("written", ["", "-5s", "5M", "5 minutes", "1h30", "1,5s", "nan", "1e3", "36501d"])
def test_doubtful_durations_are_refused(written):
    with pytest.raises(ValueError, match="duration"):
        text.parse_duration(written)


@pytest.mark.parametrize(
    ("seconds", "written"),
    [(0.35, "350ms"), (0.9999, "1s"), (4.24, "4.2s"), (59.7, "1m"), (5400, "1h30m"), (86430, "1d")],
)
def test_durations_are_shown_to_two_units(seconds, written):
    assert text.duration(seconds) == written


def test_moments_are_shown_in_utc_or_relative_to_now():
    moment = datetime(2027, 3, 1, 3, 30, tzinfo=timezone(timedelta(hours=1)))
    assert text.iso(moment) == "2027-03-01T02:30:00Z"
    assert text.relative(moment, datetime(2027, 3, 1, 2, tzinfo=UTC)) == "in 30m"
    assert text.relative(moment, datetime(2027, 3, 1, 4, tzinfo=UTC)) == "1h30m ago"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("mongodb://app:p@ss/w@db/shop", "mongodb://app:***@db/shop"),
        ("https://host/?token=abc&page=2", "https://host/?token=***&page=2"),
        ("mongodb://db:27017/shop", "mongodb://db:27017/shop"),
    ],
)
def test_passwords_in_urls_are_hidden(written, shown):
    assert text.redact(written) == shown


def test_control_characters_are_spelt_out():
    assert text.printable("é\x1b[2J\u202e\r\n\tb") == "é\\x1b[2J\\u202e\n\tb"
