"""Waiting for a condition, never for a fixed time."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(
    condition: Callable[[], T | None],
    timeout: float = 30,
    *,
    what: str | None = None,
    interval: float = 0.05,
    tolerate: tuple[type[Exception], ...] = (),
) -> T:
    """The first true value of `condition`. A failed assertion in it, like `tolerate`, means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        error = None
        try:
            if value := condition():
                return value
        except (AssertionError, *tolerate) as raised:
            error = raised
        if time.monotonic() > deadline:
            last = f"it last raised {error!r}" if error else f"it last returned {value!r}"
            raise AssertionError(f"Waited {timeout:g}s for {what or _source(condition)}\n{last}") from error
        time.sleep(interval)


def _source(condition: Callable[[], object]) -> str:
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
