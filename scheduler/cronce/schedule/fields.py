"""One field of a cron expression, expanded to the numbers that it stands for."""

from dataclasses import dataclass


class ScheduleError(ValueError):
    """A schedule that cannot be used. The message names the part and the fix."""


@dataclass(frozen=True)
class Field:
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()
    """Words for `low`, `low + 1` and so on."""
    star_from: int | None = None

    def number(self, text: str) -> int:
        if text in self.names:
            return self.low + self.names.index(text)
        if text[:1] in ("R", "H") or "~" in text:
            raise ScheduleError(
                f"the {self.name} {text!r} is random, so nodes would disagree; pick a time and add `jitter`"
            )
        if not (text.isascii() and text.isdigit() and len(text) < 9 and self.low <= int(text) <= self.high):
            words = f", or {self.names[0]} to {self.names[-1]}" if self.names else ""
            raise ScheduleError(f"the {self.name} is {text!r}; use {self.low} to {self.high}{words}")
        return int(text)

    def expand(self, text: str, *, wraps: bool = False) -> frozenset[int]:
        """`wraps` lets a range run over the end, as Quartz does with `22-2`."""
        return frozenset(value for part in text.split(",") for value in self._part(part, wraps))

    def _part(self, part: str, wraps: bool) -> list[int]:
        span, has_step, step = part.partition("/")
        if has_step and not (step.isascii() and step.isdigit() and len(step) < 9 and int(step)):
            raise ScheduleError(f"the step in the {self.name} {part!r} must be a whole number from 1")
        if span == "*":
            first, last = self.star_from or self.low, self.high
        else:
            start, is_range, end = span.partition("-")
            first = self.number(start)
            last = self.number(end) if is_range else self.high if has_step else first
        if last == 0 < first and self.names:
            last = 7  # SAT-SUN
        values = list(range(first, last + 1))
        if first > last:
            if not wraps:
                raise ScheduleError(
                    f"the {self.name} range {span!r} runs backwards; "
                    f"write {first}-{self.high},{self.low}-{last}"
                )
            values = [*range(first, self.high + 1), *range(self.low, last + 1)]
        return values[:: int(step or 1)]


WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_WEEKDAYS = tuple(name[:3].upper() for name in WEEKDAY_NAMES)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day of the month", 1, 31)
MONTH = Field("month", 1, 12, _MONTHS)
YEAR = Field("year", 1970, 2199)
WEEKDAY = {
    "unix": Field("day of the week", 0, 7, _WEEKDAYS),
    "spring": Field("day of the week", 0, 7, _WEEKDAYS, star_from=1),
    "quartz": Field("day of the week", 1, 7, _WEEKDAYS),
}
