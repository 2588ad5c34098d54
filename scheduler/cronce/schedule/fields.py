"""One field of a cron expression, expanded to the numbers that it stands for."""

from dataclasses import dataclass


class ScheduleError(ValueError):
    """A schedule that cannot be used. The message names the part and the fix."""


class WrongFieldCount(ScheduleError):
    """No dialect has so many fields, or so few."""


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
                fix = self._unwrapped(first, last, int(step or 1), by_name=span[0].isalpha())
                raise ScheduleError(f"the {self.name} range {part!r} runs backwards; {fix}")
            values = [*range(first, self.high + 1), *range(self.low, last + 1)]
        return values[:: int(step or 1)]

    def _unwrapped(self, first: int, last: int, step: int, by_name: bool) -> str:
        """How to write a range that runs over the field's end."""
        if self is YEAR:
            return "put the earlier year first"
        # Sunday is both 0 and 7, and must count once.
        high = self.low + len(self.names) - 1 if self.names else self.high
        runs = [run for run in (range(first, high + 1), range(self.low, last + 1)) if run]
        if step > 1:
            runs = [range(value, value + 1) for value in [value for run in runs for value in run][::step]]
        ends = [sorted({run[0], run[-1]}) for run in runs]
        words = [[self.names[n - self.low] if by_name else str(n) for n in pair] for pair in ends]
        return f"write {','.join(map('-'.join, words))}"


WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_WEEKDAYS = tuple(name[:3].upper() for name in WEEKDAY_NAMES)
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTHS = tuple(name[:3].upper() for name in MONTH_NAMES)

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
