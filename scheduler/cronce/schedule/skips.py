"""`skip_on`: days without slots."""

import re
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cache

from cronce.schedule.fields import ScheduleError

HOLIDAYS = "holidays:"


@dataclass(frozen=True)
class _Dates:
    first: date
    last: date

    def __contains__(self, day: object) -> bool:
        return isinstance(day, date) and self.first <= day <= self.last


@cache
def parse_skip(text: str) -> Container[date]:
    """Read `2027-12-24`, `2027-12-24..2027-12-31` or `holidays:DE-BY`."""
    if text.startswith(HOLIDAYS):
        return _holidays(text.removeprefix(HOLIDAYS).strip())
    try:
        days = [date.fromisoformat(part) for part in re.split(r"\s*(?:\.\.|/| to )\s*", text, maxsplit=1)]
    except ValueError:
        raise ScheduleError(
            f"{text!r} is not a day; write 2027-12-24, 2027-12-24..2027-12-31 or `holidays: DE-BY`"
        ) from None
    if days[0] > days[-1]:
        raise ScheduleError(f"the range {text!r} runs backwards; put the earlier day first")
    return _Dates(days[0], days[-1])


def skipped_days(texts: Iterable[str]) -> Hashable:
    """Equal for lists that name the same days, in whatever order and ranges."""
    regions, ranges = set(), []
    for text in texts:
        if isinstance(days := parse_skip(text), _Dates):
            ranges.append((days.first.toordinal(), days.last.toordinal()))
        else:
            regions.add(text.removeprefix(HOLIDAYS).strip().upper())
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    return frozenset(regions), tuple(merged)


def _holidays(region: str) -> Container[date]:
    import holidays

    country, _, subdivision = region.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=subdivision or None)
    except NotImplementedError:
        raise ScheduleError(
            f"no holidays are known for {region!r}; use an ISO 3166 code such as US or DE-BY"
        ) from None
