"""Cron expressions in three dialects: Debian's (5 fields), Spring's (6) and Quartz's (6 or 7)."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from cronce.schedule.days import DayRule, first_day, parse_days
from cronce.schedule.fields import HOUR, MINUTE, SECOND, WEEKDAY_NAMES, ScheduleError
from cronce.text import counted, did_you_mean

ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_DIALECT_BY_LENGTH = {5: "unix", 6: "spring", 7: "quartz"}
_LENGTHS = {"unix": (5,), "spring": (6,), "quartz": (6, 7)}


@dataclass(frozen=True, eq=False, slots=True)
class Cron:
    fields: tuple[str, ...]
    """Always seven: second, minute, hour, day, month, weekday, year."""
    dialect: str
    days: DayRule
    times: Sequence[int]
    """Seconds after midnight on the wall clock, ascending."""
    follows_real_time: bool
    """At DST it skips the gap and fires in both passes of the fold."""
    warnings: tuple[str, ...]


@lru_cache(maxsize=16384)
def parse_cron(expression: str, dialect: str | None = None) -> Cron:
    fields = expression.upper().split()
    if len(fields) > 0 and fields[0].startswith("@"):
        fields, dialect = _alias(expression).split(), "unix"
    if len(fields) not in _DIALECT_BY_LENGTH:
        raise ScheduleError(
            f"it has {counted(len(fields), 'field')}; write five (minute hour day month weekday), "
            "six (seconds first) or seven (year last)"
        )
    guessed = dialect is None
    dialect = dialect or _DIALECT_BY_LENGTH[len(fields)]
    if len(fields) not in _LENGTHS[dialect]:
        wanted = " or ".join(map(str, _LENGTHS[dialect]))
        raise ScheduleError(f"it has {len(fields)} fields, but the {dialect} dialect takes {wanted}")
    if dialect == "unix":
        fields.insert(0, "0")
    second, minute, hour, day, month, weekday, year = [*fields, "*"][:7]

    times = _times(second, minute, hour, dialect == "quartz")
    days = parse_days(day, month, weekday, year, dialect)
    if first_day(days, date(1970, 1, 1)) is None:
        raise ScheduleError("it never fires, because no such date exists; for a month's last day, use L")

    warnings = [
        f"a step restarts every {period}, so {text!r} fires once per {period}; for an interval, use `every`"
        for text, size, period in ((second, 60, "minute"), (minute, 60, "hour"), (hour, 24, "day"))
        if (step := re.fullmatch(r"\*/([0-9]+)", text)) and int(step[1]) > size
    ]
    if guessed and dialect == "spring" and day == "?" and re.search(r"(^|[,-])[0-9]", weekday):
        numbers = sorted(days.weekdays | {number for number, _ in days.nth_weekdays})
        warnings.append(
            f"the weekday {weekday!r} is read as {', '.join(WEEKDAY_NAMES[n] for n in numbers)}, as Spring "
            "does; Quartz counts from 1 = Sunday. Use names such as MON, or set `dialect`"
        )
    wild = ("*",) if dialect == "unix" else ("*", "0/")
    return Cron(
        fields=(second, minute, hour, day, month, weekday, year),
        dialect=dialect,
        days=days,
        times=times,
        follows_real_time=minute.startswith(wild) or hour.startswith(wild),
        warnings=tuple(warnings),
    )


def _alias(expression: str) -> str:
    word = expression.strip().lower()
    if word == "@reboot":
        raise ScheduleError("@reboot is not a time that nodes can share; start it from systemd instead")
    if word.startswith("@every"):
        raise ScheduleError("for an interval, use the `every` key, as in `every: 5m`")
    if word not in ALIASES:
        raise ScheduleError(f"the aliases are {', '.join(ALIASES)}.{did_you_mean(word, ALIASES)}")
    return ALIASES[word]


@lru_cache(maxsize=1024)
def _times(second: str, minute: str, hour: str, wraps: bool) -> Sequence[int]:
    seconds = sorted(SECOND.expand(second, wraps=wraps))
    minutes = sorted(MINUTE.expand(minute, wraps=wraps))
    hours = sorted(HOUR.expand(hour, wraps=wraps))
    return array("i", [h * 3600 + m * 60 + s for h in hours for m in minutes for s in seconds])
