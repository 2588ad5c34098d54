"""Warm Python workers for the jobs that have the same user, folder and environment."""

import asyncio
import time
from collections import defaultdict
from typing import Any

from cronce.runners.run import Run
from cronce.runners.setting import LaunchError, Setting
from cronce.runners.workers import SharedWorker, SoleWorker, Worker

_IDLE_LIMIT = 120.0
_SLOW_IMPORT = 2.0
_MOST_SUSPECTS = 16


class Pool:
    def __init__(self, setting: Setting, python: dict[str, Any]) -> None:
        self._setting, self._python = setting, python
        self._is_async: dict[str, bool] = {}
        self._unsorted: dict[str, list[Run]] = {}
        """Calls that wait to learn whether their function is a coroutine. Only a worker may import it."""
        self._to_inspect: dict[str, list[str]] = defaultdict(list)
        self._inspector: SoleWorker | None = None
        self._idle: list[SoleWorker] = []
        self._shared: dict[str | None, SharedWorker] = {}
        self._suspects: set[str] = set()
        """Functions that were running when a shared worker stuck or died. Each now has its own."""
        self._retired = False

    def start(self, run: Run) -> None:
        target = run.recipe["call"]
        if target in self._is_async:
            self._dispatch(run, self._is_async[target])
        else:
            self.warm([target])
            self._unsorted[target].append(run)
        self.inspect_next()

    def warm(self, targets: list[str]) -> None:
        for target in targets:
            if target not in self._is_async and target not in self._unsorted:
                self._unsorted[target] = []
                self._to_inspect[target.partition(":")[0]].append(target)

    def inspect_next(self) -> None:
        """A module at a time, so that one whose import hangs or crashes holds up only its own jobs."""
        if self._inspector or not self._to_inspect:
            return
        targets = self._to_inspect.pop(next(iter(self._to_inspect)))
        worker = None

        def move_on() -> None:
            if self._inspector is worker:
                self._inspector = None
                self.inspect_next()

        def done(found: dict[str, bool]) -> None:
            self._is_async.update(found)
            if any(found.values()) and not self._retired:
                self._start_shared()
            for target in targets:
                # Where the import failed, the run repeats it, and so shows the traceback.
                for run in self._unsorted.pop(target):
                    self._dispatch(run, found.get(target, False))
            move_on()

        try:
            self._inspector = worker = self._sole_worker()
        except (LaunchError, OSError):
            asyncio.get_running_loop().call_soon(done, {})
        else:
            worker.inspect(targets, done)
            asyncio.get_running_loop().call_later(_SLOW_IMPORT, move_on)

    def trim(self) -> None:
        """End the workers that have long been idle, but for one of each kind in use."""
        limit = time.monotonic() - _IDLE_LIMIT
        if all(self._is_async.values()):
            spare: list[Worker] = list(self._idle)
        else:
            spare = [worker for worker in self._idle[:-1] if worker.last_used < limit]
        spare += [w for suspect, w in self._shared.items() if suspect and not w.runs and w.last_used < limit]
        for worker in spare:
            worker.retire()
        self._idle = [worker for worker in self._idle if not worker.retired]

    def retire(self) -> None:
        self._retired = True
        for worker in (*self._idle, *self._shared.values()):
            worker.retire()

    def _dispatch(self, run: Run, is_async: bool) -> None:
        run.interrupt = None
        if run.verdict:
            return run.end(None)
        try:
            target = run.recipe["call"]
            worker = (
                self._shared_worker(target if target in self._suspects else None)
                if is_async
                else self._sole_worker()
            )
        except (LaunchError, OSError) as error:
            return run.end(str(error))
        worker.call(run)
        if self._retired:
            worker.retire()

    def _sole_worker(self) -> SoleWorker:
        while self._idle:
            if not (worker := self._idle.pop()).retired:
                return worker
        return SoleWorker(self._setting, self._python, self._on_idle)

    def _on_idle(self, worker: SoleWorker) -> None:
        if self._retired:
            worker.retire()
        else:
            self._idle.append(worker)

    def _start_shared(self) -> None:
        try:
            self._shared_worker(None)
        except (LaunchError, OSError):
            return  # The first call will say why.

    def _shared_worker(self, suspect: str | None) -> SharedWorker:
        worker = self._shared.get(suspect)
        if worker is None or worker.retired:
            preload = [suspect] if suspect else [name for name, shares in self._is_async.items() if shares]
            worker = SharedWorker(self._setting, self._python | {"preload": preload}, self._on_trouble)
            self._shared[suspect] = worker
        return worker

    def _on_trouble(self, started: list[Run], unstarted: list[Run]) -> None:
        suspects = self._suspects | {run.recipe["call"] for run in started}
        if len(suspects) <= _MOST_SUSPECTS:
            self._suspects = suspects
        for run in unstarted:
            self._dispatch(run, True)
