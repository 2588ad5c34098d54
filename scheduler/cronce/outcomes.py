"""What a function raises to say how its run has ended."""

import copyreg
from datetime import timedelta
from numbers import Real
from typing import Any

_MOST_DAYS = 365


class Said(Exception):
    """Not a `CronceError`, so that a handler around the calls of a `Client` lets it through."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Without calling `__init__`, whose parameters a subclass may have changed.
        return copyreg.__newobj__, (type(self), *self.args), vars(self)  # type: ignore[attr-defined]


class Skip(Said):
    """There was nothing to do. The run is `skipped`, with no follower and no alert."""


class Fail(Said):
    """The run has failed, and gets no further attempt."""


class Retry(Said):
    """The run has failed. If `retries` allows another attempt, it comes no sooner than `after`."""

    after: float | None = None
    """In seconds. Without it, the job's usual delay applies."""

    def __init__(self, message: object = None, *, after: float | timedelta | None = None) -> None:
        if after is None and isinstance(message, int | float | timedelta):
            message, after = None, message
        super().__init__(*(() if message is None else (message,)))
        if after is not None:
            self.after = delay_in_seconds(after)


def delay_in_seconds(after: object) -> float:
    seconds: Any = after.total_seconds() if isinstance(after, timedelta) else after
    if isinstance(seconds, bool) or not isinstance(seconds, Real):
        raise TypeError(
            f"`after` of cronce.Retry must be a number of seconds or a timedelta, not {type(after).__name__}"
        )
    if not (seconds <= _MOST_DAYS * 86400 and not seconds < 0):  # NaN fails the first.
        raise ValueError(f"`after` of cronce.Retry must be from 0 seconds to {_MOST_DAYS} days")
    return float(seconds)
