"""A run as the supervisor sees it: its output, its timeout and its one ending."""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from cronce.runners.endings import TURN_PASSED, Remarks
from cronce.runners.facts import BEGIN_BY, FOLLOWS_FAILURE, NOT_BEFORE, Facts
from cronce.runners.outcome import never_started
from cronce.runners.setting import Recipe
from cronce.text import duration

KEPT = 32 * 1024
"""Characters kept from the start of the output, and as many from its end."""
_TIME_TO_IMPORT = 60.0


def storable(text: str) -> str:
    """Without lone surrogates, which BSON refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Run:
    __slots__ = (
        "_report", "_tell", "_timer", "begin_by", "facts", "follows_failure", "head", "id", "interrupt",
        "length", "not_before", "recipe", "reported_length", "started", "tail", "verdict", "was_relaunched",
    )  # fmt: skip

    def __init__(
        self,
        recipe: Recipe,
        facts: Facts,
        report: Callable[["Run", dict[str, Any]], None],
        tell: Callable[..., None],
    ) -> None:
        self.id: str = facts["run_id"]
        self.follows_failure: bool = facts.pop(FOLLOWS_FAILURE, False)
        self.not_before: float = facts.pop(NOT_BEFORE, 0.0)
        """0 unless it is being held until then."""
        self.begin_by: float | None = facts.pop(BEGIN_BY, None)
        self.recipe, self.facts, self._report, self._tell = recipe, facts, report, tell
        self.started = time.monotonic()
        self.head = self.tail = ""
        self.length = self.reported_length = 0
        self.verdict: tuple[str, str] | None = None
        """Why it is being stopped. This outranks how the process then exits."""
        self.interrupt: Callable[[float], None] | None = None
        """Set once something is running: ends it, within a grace in seconds."""
        self.was_relaunched = False
        self._timer: asyncio.TimerHandle | None = None
        if timeout := recipe.get("timeout"):
            self._time_out(max(timeout, _TIME_TO_IMPORT), "its code was still being imported after")

    def begin(self) -> None:
        """The timeout counts from here. Were a slow import part of it, no fresh worker could ever finish."""
        self.started = time.monotonic()
        if timeout := self.recipe.get("timeout"):
            self._time_out(timeout, "still running after its timeout of")

    def note_first_line(self) -> None:
        """A `rate_limit` counts the run from here."""
        if self.begin_by is not None:
            self._tell("began", self.id, time.monotonic())

    def write(self, text: str) -> None:
        if self.recipe.get("echo"):
            self._echo(text)
        self.length += len(text)
        room = KEPT - len(self.head)
        self.head += text[:room]
        self.tail = (self.tail + text[room:])[-KEPT:]

    def output(self) -> dict[str, Any]:
        self.reported_length = self.length
        return {"head": storable(self.head), "tail": storable(self.tail), "length": self.length}

    def stop(self, state: str, reason: str, *, at_once: bool = False) -> None:
        if self.verdict and not at_once:
            return
        self.verdict = self.verdict or (state, reason)
        if self.interrupt:
            self.interrupt(0 if at_once else self.recipe["kill_grace"])
        else:
            self.end(None)

    def end(
        self,
        failure: str | None,
        exit_code: int | None = None,
        result: str | None = None,
        remarks: Remarks | None = None,
    ) -> None:
        if self._timer:
            self._timer.cancel()
        self.interrupt = None
        if remarks and "too_late" in remarks and not self.verdict:
            return self.hand_back(TURN_PASSED)
        state, reason = self.verdict or ("failed" if failure else "succeeded", failure)
        outcome: dict[str, Any] = {"state": state, "started": self.started, "ended": time.monotonic()}
        if remarks and not self.verdict:
            outcome |= {name: value for name, value in remarks.items() if name in ("retry_after", "final")}
            if "skipped" in remarks:
                outcome["state"], reason = "skipped", remarks["skipped"]
            elif "dropped" in remarks:
                reason = f"its result was dropped: {remarks['dropped']}"
        if reason:
            outcome["reason"] = storable(reason[:500])
        if exit_code is not None:
            outcome["exit_code"] = exit_code
        if self.length:
            outcome["output"] = self.output()
        if result is not None and state == "succeeded":
            outcome["result"] = result
        self._report(self, outcome)

    def hand_back(self, cause: str) -> None:
        """It never began, for a cause in the node."""
        if self._timer:
            self._timer.cancel()
        self.verdict = "lost", cause
        self._report(self, asdict(never_started(storable(cause))))

    def _time_out(self, seconds: float, reason: str) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(
            seconds, lambda: self.stop("timed_out", f"{reason} {duration(seconds)}")
        )

    def _echo(self, text: str) -> None:
        data = text.encode(errors="replace")
        try:
            while data:
                data = data[os.write(1, data) :]
        except OSError:
            self.recipe["echo"] = False  # As under `| head`.
