"""Cron expressions in three dialects: Debian's (5 fields), Spring's (6) and Quartz's (6 or 7)."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from cronce.schedule import doubts, foreign
from cronce.schedule.days import DayRule, first_day, parse_days
from cronce.schedule.fields import HOUR, MINUTE, SECOND, Field, ScheduleError, WrongFieldCount
from cronce.schedule.spelling import shorten_names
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
DIALECTS = tuple(_LENGTHS)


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


# As many as there can be jobs, or a pass over all of them would never find one here.
@lru_cache(maxsize=2**17)
def parse_cron(expression: str, dialect: str | None = None) -> Cron:
    try:
        return _parse(expression, dialect)
    except ScheduleError:
        if fix := foreign.translation(expression, dialect, is_valid):
            raise ScheduleError(fix) from None
        raise


def is_valid(expression: str) -> bool:
    try:
        _parse(expression, None)
    except ScheduleError:
        return False
    return True


def _parse(expression: str, dialect: str | None) -> Cron:
    fields = expression.upper().split()
    if len(fields) > 0 and fields[0].startswith("@"):
        fields, dialect = _alias(expression).split(), "unix"
    if len(fields) not in _DIALECT_BY_LENGTH:
        raise WrongFieldCount(
            f"it has {counted(len(fields), 'field')}; write five (minute hour day month weekday), "
            "six (seconds first) or seven (year last)"
        )
    guessed = dialect is None
    dialect = dialect or _DIALECT_BY_LENGTH[len(fields)]
    if len(fields) not in _LENGTHS[dialect]:
        wanted = " or ".join(map(str, _LENGTHS[dialect]))
        raise ScheduleError(f"it has {len(fields)} fields, but the {dialect} dialect takes {wanted}")
    fields = shorten_names(fields)
    if dialect == "unix":
        fields.insert(0, "0")
    second, minute, hour, day, month, weekday, year = [*fields, "*"][:7]

    times = _times(second, minute, hour, dialect == "quartz")
    days = parse_days(day, month, weekday, year, dialect)
    meant = doubts.nth_weekday_meant(days)
    if dialect != "unix" and not {day, weekday} & {"*", "?"}:
        instead = " ".join([*fields[:3], "?", month, meant or "", *fields[6:]])
        raise ScheduleError(
            f"both day fields are restricted ({day!r} and {weekday!r}), which Spring and Quartz read "
            "differently; put ? in one of them, or give a list of two schedules"
            + (f'. For that weekday in one week of the month, write "{instead}"' if meant else "")
        )
    if first_day(days, date(1970, 1, 1)) is None:
        raise ScheduleError("it never fires, because no such date exists; for a month's last day, use L")

    warnings = list(doubts.about_steps(second, minute, hour))
    if guessed and dialect == "spring" and day == "?":
        warnings += doubts.about_quartz_weekday(weekday, days)
    if meant:
        warnings.append(
            f"as in cron, a day matches if either field does, so it fires on the days {day} and also on "
            f"the weekday {weekday} of every week; for that weekday in one week of the month, "
            f'write "{minute} {hour} * {month} {meant}"'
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
    if word not in ALIASES:
        raise ScheduleError(f"the aliases are {', '.join(ALIASES)}.{did_you_mean(word, ALIASES)}")
    return ALIASES[word]


@lru_cache(maxsize=1024)
def _times(second: str, minute: str, hour: str, wraps: bool) -> Sequence[int]:
    seconds, minutes = _ascending(SECOND, second, wraps), _ascending(MINUTE, minute, wraps)
    hours = _ascending(HOUR, hour, wraps)
    return array("i", [h * 3600 + m * 60 + s for h in hours for m in minutes for s in seconds])


@lru_cache(maxsize=1024)
def _ascending(field: Field, text: str, wraps: bool) -> list[int]:
    return sorted(field.expand(text, wraps=wraps))
