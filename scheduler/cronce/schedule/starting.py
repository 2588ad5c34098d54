"""`starting`: the wall time of an interval's first slot."""

import re
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

from cronce.schedule.fields import ScheduleError
from cronce.schedule.zones import instants

END_OF_TIME = date(2400, 1, 1)
_TYPED = re.compile(
    r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})"
    r"(?:(?:T|,? +)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.0+)?)?"
    r" *(?:(?P<utc>Z|UTC)|(?P<sign>[-+])(?P<hours>[0-9]{2})(?::?(?P<minutes>[0-5][0-9]))?)?)?",
    re.IGNORECASE,
)


def parse_starting(typed: str, zone: ZoneInfo | None) -> str:
    """As `2027-01-08T09:00:00`. An offset must be the zone's own, if that is known."""
    if not (found := _TYPED.fullmatch(" ".join(typed.split()))):
        raise ScheduleError(
            "must be a date, with or without a 24-hour time, as in 2027-01-08 09:00; "
            "the zone goes in `timezone`"
        )
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    try:
        wall = datetime.combine(date(year, month, day), time(hour, minute, second))
    except ValueError as error:
        raise ScheduleError(f"the {error}; write year, month and day, as in 2027-01-08 09:00") from None
    # A year's margin, so that the first slot is before the end in every zone.
    if not 1 < year < END_OF_TIME.year - 1:
        raise ScheduleError(f"the year must be from 2 to {END_OF_TIME.year - 2}")
    if zone and (found["utc"] or found["sign"]):
        offset = int(found["hours"] or 0) * 3600 + int(found["minutes"] or 0) * 60
        _check_offset(wall, -offset if found["sign"] == "-" else offset, zone)
    return wall.isoformat()


def _check_offset(wall: datetime, offset: int, zone: ZoneInfo) -> None:
    """Converting would be a guess: whole days would keep the zone's wall time, and not the one typed."""
    meant = int(wall.replace(tzinfo=UTC).timestamp()) - offset
    if meant != instant_of(wall, zone):
        local = datetime.fromtimestamp(meant, zone).replace(tzinfo=None).isoformat(" ")
        raise ScheduleError(
            f"is a wall time in the job's zone, {zone.key}, whose offset is another; leave the offset out, "
            f"and either set `timezone` or write {local.removesuffix(':00')}"
        )


def instant_of(wall: datetime, zone: ZoneInfo) -> int:
    """As for a cron expression with a fixed time: the end of a gap, and the first pass of a fold."""
    seconds = wall.hour * 3600 + wall.minute * 60 + wall.second
    (instant,) = instants(zone, wall.date(), [seconds], follows_real_time=False)
    return instant
