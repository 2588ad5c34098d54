"""A run as the supervisor sees it: its output, its timeout and its one ending."""

import asyncio
import sys
import time
from collections.abc import Callable
from typing import Any

from cronce.runners.facts import Facts
from cronce.runners.setting import Recipe

KEPT = 32 * 1024
"""Characters kept from the start of the output, and as many from its end."""


def storable(text: str) -> str:
    """Without lone surrogates, which BSON refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Run:
    __slots__ = (
        "_report", "_timer", "facts", "head", "id", "interrupt", "length",
        "recipe", "reported_length", "started", "tail", "verdict",
    )  # fmt: skip

    def __init__(self, recipe: Recipe, facts: Facts, report: Callable[["Run", dict[str, Any]], None]) -> None:
        self.id: str = facts["run_id"]
        self.recipe, self.facts, self._report = recipe, facts, report
        self.started = time.monotonic()
        self.head = self.tail = ""
        self.length = self.reported_length = 0
        self.verdict: tuple[str, str] | None = None
        """Why it is being stopped. This outranks how the process then exits."""
        self.interrupt: Callable[[float], None] | None = None
        """Set once something is running: ends it, within a grace in seconds."""
        self._timer: asyncio.TimerHandle | None = None
        if timeout := recipe.get("timeout"):
            reason = f"still running after its timeout of {timeout:g}s"
            self._timer = asyncio.get_running_loop().call_later(timeout, self.stop, "timed_out", reason)

    def write(self, text: str) -> None:
        if self.recipe.get("echo"):
            sys.stdout.write(text)
            sys.stdout.flush()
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

    def end(self, failure: str | None, exit_code: int | None = None, result: str | None = None) -> None:
        if self._timer:
            self._timer.cancel()
        self.interrupt = None
        state, reason = self.verdict or ("failed" if failure else "succeeded", failure)
        outcome: dict[str, Any] = {"state": state, "started": self.started, "ended": time.monotonic()}
        if reason:
            outcome["reason"] = storable(reason[:500])
        if exit_code is not None:
            outcome["exit_code"] = exit_code
        if self.length:
            outcome["output"] = self.output()
        if result is not None:
            outcome["result"] = result
        self._report(self, outcome)
