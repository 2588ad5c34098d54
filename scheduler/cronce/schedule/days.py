"""The calendar half of a cron expression: on which days it fires."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from cronce.schedule.fields import DAY, MONTH, WEEKDAY, YEAR, ScheduleError

# The 29th of February meets every weekday within 40 years.
_SEARCH_YEARS = 41
_LAST = -1
NEAR_LAST = re.compile(r"L-([12]?[0-9]|30)W")


@dataclass(frozen=True)
class DayRule:
    years: frozenset[int] | None
    months: frozenset[int]
    days: frozenset[int]
    before_last: frozenset[int]
    """`L` is 0, `L-3` is 3."""
    nearest_workday: frozenset[int]
    """`15W` is 15, `LW` is -1, `L-3W` is -4."""
    weekdays: frozenset[int]
    """0 is Sunday."""
    nth_weekdays: frozenset[tuple[int, int]]
    """`5#2` is (5, 2), `5L` is (5, -1)."""
    either: bool
    """Debian's rule: when neither day field starts with `*`, one match is enough."""

    def matches(self, day: date) -> bool:
        if day.month not in self.months or (self.years is not None and day.year not in self.years):
            return False
        length = monthrange(day.year, day.month)[1]
        weekday = day.isoweekday() % 7
        by_date = (
            day.day in self.days
            or length - day.day in self.before_last
            or any(_workday_near(day, target, length) == day.day for target in self.nearest_workday)
        )
        by_weekday = (
            weekday in self.weekdays
            or (weekday, (day.day + 6) // 7) in self.nth_weekdays
            or ((weekday, _LAST) in self.nth_weekdays and day.day + 7 > length)
        )
        return by_date or by_weekday if self.either else by_date and by_weekday


def _workday_near(month: date, target: int, length: int) -> int | None:
    """The Monday to Friday closest to the target, without leaving the month."""
    target = length + 1 + target if target < 0 else target
    if not 1 <= target <= length:
        return None
    weekday = month.replace(day=target).isoweekday()
    if weekday == 6:
        return target - 1 if target > 1 else target + 2
    if weekday == 7:
        return target + 1 if target < length else target - 2
    return target


@lru_cache(maxsize=4096)
def first_day(rule: DayRule, start: date) -> date | None:
    """The first matching day from `start` on."""
    if rule.matches(start):
        return start
    from croniter import CroniterBadDateError, croniter

    last_year = start.year + _SEARCH_YEARS
    if rule.years is not None:
        coming = [year for year in rule.years if year >= start.year]
        if not coming:
            return None
        start, last_year = max(start, date(min(coming), 1, 1)), max(coming)
    # croniter has its own reading of ranges, `L` and DST, so it gets plain lists and naive times.
    plain = not (rule.either or rule.before_last or rule.nearest_workday)
    days = ",".join(map(str, sorted(rule.days))) if plain else "*"
    months = ",".join(map(str, sorted(rule.months)))
    search = croniter(f"0 0 {days} {months} *", datetime.combine(start, time()) - timedelta(seconds=1))
    try:
        while (day := search.get_next(datetime).date()).year <= last_year:
            if rule.matches(day):
                return day
    except CroniterBadDateError:
        pass
    return None


@lru_cache(maxsize=4096)
def parse_days(day: str, month: str, weekday: str, year: str, dialect: str) -> DayRule:
    day, weekday = ("*" if text == "?" else text for text in (day, weekday))
    wraps = dialect == "quartz"
    days: set[int] = set()
    before_last, nearest_workday = set(), set()
    for part in day.split(","):
        if last := re.fullmatch(r"L(?:-([12]?[0-9]|30))?", part):
            before_last.add(int(last[1] or 0))
        elif near := NEAR_LAST.fullmatch(part):
            if weekday != "*":
                raise ScheduleError(
                    f"{part!r} does not go with the weekday {weekday!r}; "
                    "put ? for the weekday, or give a list of two schedules"
                )
            nearest_workday.add(_LAST - int(near[1]))
        elif part.startswith("L") and part != "LW":
            raise ScheduleError(
                f"the day of the month is {part!r}; write L, LW, L-3 or L-3W, going back at most 30 days"
            )
        elif part.endswith("W"):
            nearest_workday.add(_LAST if part == "LW" else DAY.number(part[:-1]))
        else:
            days |= DAY.expand(part, wraps=wraps)

    field = WEEKDAY[dialect]
    weekdays, nth_weekdays = set(), set()
    for part in weekday.split(","):
        if "#" in part:
            name, _, nth = part.partition("#")
            if nth not in ("1", "2", "3", "4", "5"):
                raise ScheduleError(f"the number after # in {part!r} must be 1 to 5")
            nth_weekdays.add(((field.number(name) - field.low) % 7, int(nth)))
        elif part.endswith("L") and part != "L":
            nth_weekdays.add(((field.number(part[:-1]) - field.low) % 7, _LAST))
        else:
            part = "SAT" if part == "L" and dialect == "quartz" else part
            weekdays |= {(value - field.low) % 7 for value in field.expand(part, wraps=wraps)}

    return DayRule(
        years=None if year == "*" else YEAR.expand(year),
        months=MONTH.expand(month, wraps=wraps),
        days=frozenset(days),
        before_last=frozenset(before_last),
        nearest_workday=frozenset(nearest_workday),
        weekdays=frozenset(weekdays),
        nth_weekdays=frozenset(nth_weekdays),
        either=not day.startswith("*") and not weekday.startswith("*"),
    )
