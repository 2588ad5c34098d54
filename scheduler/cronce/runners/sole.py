"""The supervisor's end of a worker that runs one call at a time."""

import time
from collections.abc import Callable
from typing import Any

from cronce.runners.run import Run
from cronce.runners.session import LINGER
from cronce.runners.sources import Stamps
from cronce.runners.system import describe_exit
from cronce.runners.workers import Employer, Launcher, Worker

_HUNG_IMPORT = 300.0


class SoleWorker(Worker):
    """Runs one call at a time, so that stopping it harms no other."""

    def __init__(self, launcher: Launcher, employer: Employer, idle: Callable[["SoleWorker"], None]) -> None:
        super().__init__(launcher, employer, {})
        self._idle = idle
        self._inspected: Callable[[dict[str, bool]], None] | None = None

    def call(self, run: Run) -> None:
        self._call(run)
        run.interrupt = self._session.stop

    def inspect(self, targets: list[str], done: Callable[[dict[str, bool]], None]) -> None:
        self._inspected = done
        self._channel.send("inspect", targets)
        self._loop.call_later(_HUNG_IMPORT, self._kill_if_inspecting, done)

    def _kill_if_inspecting(self, done: object) -> None:
        if self._inspected is done:
            self.kill()

    def _on_began(self) -> None:
        for run in self.runs.values():
            run.begin()

    def _on_inspected(self, found: dict[str, bool]) -> None:
        self._session.drain()
        done, self._inspected = self._inspected, None
        if not self.retired:
            self._idle(self)
        if done:
            done(found)

    def _on_imported(self, stamps: Stamps) -> None:
        if not any("fresh" in run.recipe for run in self.runs.values()):
            super()._on_imported(stamps)

    def _on_ended(self, run_id: str, ending: list[Any], peak: int, children: bool, reusable: bool) -> None:
        self._on_memory(peak)
        self._session.drain()
        run = self.runs[run_id]
        if run.verdict or children:
            self._end_with(run, ending)
            self._session.stop(run.recipe["kill_grace"] if run.verdict else LINGER)
        elif not reusable or "fresh" in run.recipe or (ending[0] and self._employer.replaces(self, run)):
            self._end_with(run, ending)
        else:
            del self.runs[run_id]
            self.last_used = time.monotonic()
            if self.retired:
                self.retire()
            else:
                self._idle(self)
            run.end(*ending)

    def _output(self, text: str) -> None:
        for run in self.runs.values():
            run.write(text)

    def _gone(self, code: int) -> None:
        self._hear_last_words()
        if self.runs:
            failure = f"its worker process ended: {describe_exit(code)}"
            run_id, run = self.runs.popitem()
            run.end(*self._endings.get(run_id, (failure, code)))
        if self._inspected:
            self._inspected({})
