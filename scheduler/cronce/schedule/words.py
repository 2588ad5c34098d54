"""A schedule in words."""

import re
from datetime import datetime
from functools import lru_cache

from cronce.schedule.cron import parse_cron
from cronce.schedule.days import NEAR_LAST
from cronce.schedule.fields import WEEKDAY, WEEKDAY_NAMES
from cronce.schedule.slots import Schedule
from cronce.text import counted, duration


def describe(schedule: Schedule) -> str:
    if schedule.every:
        words = f"every {duration(schedule.every)}"
        if schedule.starting:
            start = datetime.fromisoformat(schedule.starting)
            weekday = WEEKDAY_NAMES[start.isoweekday() % 7]
            words += f", starting {weekday} {start.isoformat(' ').removesuffix(':00')}"
    elif schedule.cron:
        words = "; ".join(_cron(text, schedule.dialect) for text in schedule.written or schedule.cron)
    else:
        return "on demand"
    if schedule.timezone != "UTC":
        words += f" ({schedule.timezone})"
    if schedule.skip_on:
        words += f", except {', '.join(schedule.skip_on)}"
    return words


@lru_cache(maxsize=1024)
def _cron(expression: str, dialect: str | None) -> str:
    from cron_descriptor import ExpressionDescriptor, Options

    cron = parse_cron(expression, dialect)
    second, minute, hour, day, month, weekday, year = cron.fields
    field = WEEKDAY[cron.dialect]
    # By name, because the library has its own numbering.
    weekday = re.sub(r"(?<![#/0-9])[0-9]+", lambda n: field.names[(int(n[0]) - field.low) % 7], weekday)
    if "/" in weekday and not cron.days.nth_weekdays:
        weekday = ",".join(field.names[number] for number in sorted(cron.days.weekdays))
    options = Options()
    options.use_24hour_time_format = True
    options.locale_code = "en_US"

    def said(day: str, weekday: str) -> str:
        fields = f"{second} {minute} {hour} {day} {month} {weekday} {year}"
        words: str = ExpressionDescriptor(fields, options).get_description()
        return words[:1].lower() + words[1:]

    try:
        if near := NEAR_LAST.fullmatch(day):
            return said("15W", weekday).replace(
                "day 15", f"to {counted(int(near[1]), 'day')} before the last day"
            )
        return f"{said(day, '*')}; and {said('*', weekday)}" if cron.days.either else said(day, weekday)
    except Exception:  # It knows fewer forms than we do, and the expression is a fair description.
        return expression
