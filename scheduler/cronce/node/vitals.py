"""Each part's progress, so that the node knows when one is stuck or keeps failing."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cronce.node.log import Log
from cronce.schedule.catchup import NEVER
from cronce.store.connection import StoreError, explain

UNWELL_AFTER = 30.0


class Progress(NamedTuple):
    """The times are on the monotonic clock."""

    part: str
    busy_since: float | None = None
    failing_since: float = NEVER
    failed_at: float = NEVER
    cause: str = ""

    def began(self, now: float) -> "Progress":
        return self._replace(busy_since=now)

    def succeeded(self) -> "Progress":
        return Progress(self.part)

    def failed(self, error: Exception, now: float) -> "Progress":
        cause = explain(error) if isinstance(error, StoreError) else type(error).__name__
        return Progress(self.part, None, self.failing_since if self._failed_lately(now) else now, now, cause)

    def ailment(self, now: float) -> str | None:
        if self._failed_lately(now) and self.failed_at - self.failing_since > UNWELL_AFTER:
            return f"keeps failing: {self.cause}"
        if self.busy_since is not None and now - self.busy_since > UNWELL_AFTER:
            return f"has not finished a step in {UNWELL_AFTER:g}s"
        return None

    def _failed_lately(self, now: float) -> bool:
        """A part that has had nothing to do since has had no chance to succeed."""
        return now - self.failed_at <= UNWELL_AFTER


class Vitals:
    def __init__(self, parts: Sequence[Callable[[], Progress]], connected: Callable[[], bool], log: Log):
        self._parts, self._connected, self._log = parts, connected, log
        self._unwell: set[str] = set()
        self._connected_since: float | None = None

    async def check(self) -> None:
        self.judge(time.monotonic())

    def judge(self, now: float) -> None:
        # Without MongoDB every part fails, and the log says so already. Afterwards they need a moment.
        if not self._connected():
            self._connected_since = None
        elif self._connected_since is None:
            self._connected_since = now
        elif now - self._connected_since > UNWELL_AFTER:
            for progress in self._parts:
                self._note(progress().part, progress().ailment(now))

    def _note(self, part: str, ailment: str | None) -> None:
        if ailment and part not in self._unwell:
            self._unwell.add(part)
            self._log.warn("part_unwell", f"the part {part!r} {ailment}", part=part)
        elif not ailment and part in self._unwell:
            self._unwell.remove(part)
            self._log.say("part_well", f"the part {part!r} is well again", part=part)
