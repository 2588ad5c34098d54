"""A schedule in the forms that every release reads.

Nodes and commands parse the schedules that other nodes publish, and release 1 knows neither long names
nor `L-3W`. Both can be said without them, with the same slots. What it does know stays as it was typed,
since a job's digest covers it.
"""

from calendar import isleap
from collections.abc import Iterator
from dataclasses import replace

from cronce.schedule.cron import Cron, is_valid, parse_cron
from cronce.schedule.days import NEAR_LAST
from cronce.schedule.fields import YEAR
from cronce.schedule.slots import Schedule
from cronce.schedule.spelling import shorten_names

_MONTHS_BY_LENGTH = {31: {1, 3, 5, 7, 8, 10, 12}, 30: {4, 6, 9, 11}, 28: {2}, 29: {2}}


def portable(schedule: Schedule) -> Schedule:
    expressions: list[str] = []
    rewritten = False
    for expression in schedule.cron:
        cron, fields = parse_cron(expression, schedule.dialect), expression.upper().split()
        if NEAR_LAST.search(cron.fields[3]):
            expressions += filter(is_valid, _by_length_of_month(cron))
            rewritten = True
        else:
            short = shorten_names(fields)
            expressions.append(expression if short == fields else " ".join(short))
    if not rewritten:
        return schedule if tuple(expressions) == schedule.cron else replace(schedule, cron=tuple(expressions))
    # The years need seven fields. The number of fields tells the other two dialects by itself.
    dialect = "quartz" if schedule.dialect == "quartz" else None
    return replace(schedule, cron=tuple(expressions), dialect=dialect, written=schedule.cron)


def _by_length_of_month(cron: Cron) -> Iterator[str]:
    """`L-3W` is `28W` in months of 31 days, `27W` in those of 30, and so on."""
    second, minute, hour, day, _, _, year = cron.fields
    if cron.dialect == "unix":
        # With seven fields, a leading 0/ would change what happens when the clocks do.
        minute, hour = (f"0{text}" if text.startswith("0/") else text for text in (minute, hour))
    for length, months in _MONTHS_BY_LENGTH.items():
        dates = []
        for part in day.split(","):
            if not (found := NEAR_LAST.fullmatch(part)):
                dates.append(part)
            elif length > int(found[1]):
                dates.append(f"{length - int(found[1])}W")
        month = ",".join(map(str, sorted(months & cron.days.months)))
        years = year if length > 29 else _years(cron, leap=length == 29)
        if dates and month and years:
            yield f"{second} {minute} {hour} {','.join(dates)} {month} ? {years}"


def _years(cron: Cron, *, leap: bool) -> str:
    """As ranges with a step of four."""
    years = {year for year in cron.days.years or range(YEAR.low, YEAR.high + 1) if isleap(year) == leap}
    ranges = []
    for first in sorted(year for year in years if year - 4 not in years):
        last = first
        while last + 4 in years:
            last += 4
        ranges.append(f"{first}-{last}/4" if last > first else str(first))
    return ",".join(ranges)
