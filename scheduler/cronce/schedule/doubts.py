"""Expressions that probably do not mean what their writer thinks."""

import re
from collections.abc import Iterator

from cronce.schedule.days import DayRule
from cronce.schedule.fields import WEEKDAY, WEEKDAY_NAMES

_LAST = "L"


def about_steps(second: str, minute: str, hour: str) -> Iterator[str]:
    for text, size, period in ((second, 60, "minute"), (minute, 60, "hour"), (hour, 24, "day")):
        if (step := re.fullmatch(r"\*/([0-9]+)", text)) and int(step[1]) > size:
            yield (
                f"a step restarts every {period}, so {text!r} fires once per {period}; "
                "for an interval, use `every`"
            )


def about_quartz_weekday(weekday: str, days: DayRule) -> Iterator[str]:
    """For six fields with a `?`, which Spring and Quartz both accept."""
    if re.search(r"(^|[,-])[0-9]|\*/(?!1\b)", weekday):
        numbers = sorted(days.weekdays | {number for number, _ in days.nth_weekdays})
        yield (
            f"the weekday {weekday!r} is read as {', '.join(WEEKDAY_NAMES[n] for n in numbers)}, as Spring "
            "does; Quartz counts from 1 = Sunday. Use names such as MON, or set `dialect`"
        )


def nth_weekday_meant(days: DayRule) -> str | None:
    """`SAT#1` for `1-7` with `SAT`: the weekday field that says what a week of dates was meant to."""
    if not days.either or not 0 < len(days.weekdays) < 7 or days.nth_weekdays or days.nearest_workday:
        return None
    if days.before_last:
        last_week = days.before_last == set(range(7)) or (days.before_last == {0} and len(days.weekdays) == 1)
        weeks = [_LAST] if last_week and not days.days else []
    else:
        weeks = _weeks(days.days)
    names = WEEKDAY["unix"].names
    return ",".join(names[number] + week for number in sorted(days.weekdays) for week in weeks) or None


def _weeks(dates: frozenset[int]) -> list[str]:
    """What follows a weekday's name for each week that the dates span; nothing if they are other dates."""
    if not 0 < len(dates) < 31:
        return []
    touched = sorted({(date + 6) // 7 for date in dates})
    if dates == {date for date in range(1, 32) if (date + 6) // 7 in touched} and min(dates) != 22:
        return [f"#{week}" for week in touched]
    first, last = min(dates), max(dates)
    if len(dates) != last - first + 1:
        return []
    if 22 <= first <= 26 and last >= 30:
        return [_LAST]
    # People also miscount by a day, as in 7-14.
    return [f"#{(first + 10) // 7}"] if 6 <= len(dates) <= 8 else []
