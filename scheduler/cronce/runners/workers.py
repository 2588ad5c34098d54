"""The supervisor's end of a Python worker process."""

import asyncio
import fcntl
import json
import os
import socket
import sys
import tempfile
import termios
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from cronce.runners.channel import Channel
from cronce.runners.process import Group
from cronce.runners.run import Run
from cronce.runners.setting import Setting
from cronce.runners.system import describe_exit, python_module

# A worker that has grown this much since its first call is replaced.
_LEAK = 256 * 2**20
_STUCK_AFTER = 0.5
# While a worker reads a line it takes no tickets, so a very long one would make it look stuck.
_CALLS_A_LINE = 200
_HUNG_IMPORT = 300.0


class Worker(ABC):
    def __init__(self, setting: Setting, options: dict[str, Any], keep: tuple[int, ...] = ()) -> None:
        self.runs: dict[str, Run] = {}
        self.retired = False
        self.last_used = time.monotonic()
        self._first_memory = 0
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as stdin:
            stdin.write(json.dumps(options | {"socket": theirs.fileno()}).encode())
            stdin.seek(0)
            self._group = Group(
                python_module("cronce.runners.worker"),
                setting._replace(env={"PYTHONUNBUFFERED": "1"} | setting.env),
                self._output,
                self._gone,
                stdin=stdin,
                keep=(theirs.fileno(), *keep),
            )
        self._channel = Channel(ours, lambda kind, *rest: getattr(self, f"_on_{kind}")(*rest), self.retire)

    def retire(self) -> None:
        """Take no more calls, and end after the last."""
        self.retired = True
        if not self.runs:
            self._channel.close()
            self._group.stop(2)

    def kill(self) -> None:
        self.retired = True
        self._group.stop(0)

    def _call(self, run: Run) -> None:
        self.runs[run.id] = run
        self.last_used = time.monotonic()
        recipe = run.recipe
        self._channel.send("call", recipe["call"], recipe.get("args", {}), run.facts, "capture" in recipe)

    def _on_memory(self, peak: int) -> None:
        self._first_memory = self._first_memory or peak
        self.retired |= peak > self._first_memory + _LEAK

    @abstractmethod
    def _output(self, text: str) -> None: ...

    @abstractmethod
    def _gone(self, code: int) -> None: ...

    def _hear_last_words(self) -> None:
        self.retired = True
        while self._channel.read():
            pass
        self._channel.close()


class SoleWorker(Worker):
    """Runs one call at a time, so that stopping it harms no other."""

    def __init__(
        self, setting: Setting, options: dict[str, Any], idle: Callable[["SoleWorker"], None]
    ) -> None:
        super().__init__(setting, options)
        self._idle = idle
        self._inspected: Callable[[dict[str, bool]], None] | None = None
        self._ending: tuple[str | None, int | None, str | None] | None = None

    def call(self, run: Run) -> None:
        self._call(run)
        run.interrupt = self._group.stop

    def inspect(self, targets: list[str], done: Callable[[dict[str, bool]], None]) -> None:
        self._inspected = done
        self._channel.send("inspect", targets)
        asyncio.get_running_loop().call_later(_HUNG_IMPORT, self._kill_if_inspecting, done)

    def _kill_if_inspecting(self, done: object) -> None:
        if self._inspected is done:
            self.kill()

    def _on_began(self) -> None:
        for run in self.runs.values():
            run.begin()

    def _on_inspected(self, found: dict[str, bool]) -> None:
        self._group.drain()
        done, self._inspected = self._inspected, None
        if not self.retired:
            self._idle(self)
        if done:
            done(found)

    def _on_ended(
        self,
        run_id: str,
        failure: str | None,
        code: int | None,
        result: str | None,
        peak: int,
        children: bool,
    ) -> None:
        self._on_memory(peak)
        self._group.drain()
        if self.runs[run_id].verdict or children:
            # The run ends with its process group, so that nothing of it overlaps the next.
            self._ending = failure, code, result
            self.retired = True
            self._channel.close()
            self._group.stop(0.3 if not self.runs[run_id].verdict else self.runs[run_id].recipe["kill_grace"])
            return
        run = self.runs.pop(run_id)
        self.last_used = time.monotonic()
        if self.retired:
            self.retire()
        else:
            self._idle(self)
        run.end(failure, code, result)

    def _output(self, text: str) -> None:
        for run in self.runs.values():
            run.write(text)

    def _gone(self, code: int) -> None:
        self._hear_last_words()
        if self.runs:
            failure = f"its worker process ended: {describe_exit(code)}"
            self.runs.popitem()[1].end(*(self._ending or (failure, code)))
        if self._inspected:
            self._inspected({})


class SharedWorker(Worker):
    """Runs `async def` calls side by side.

    It reads one byte from a pipe, a ticket, before it starts each call. The tickets that we can read back
    stand for calls that it will never start, so those can safely go to another worker.
    """

    def __init__(
        self, setting: Setting, options: dict[str, Any], trouble: Callable[[list[Run], list[Run]], None]
    ) -> None:
        """`trouble` gets the calls that had started and those that had not, when it is stuck or dies."""
        self._tickets, self._ticket_writer = os.pipe()
        os.set_blocking(self._tickets, False)
        os.set_blocking(self._ticket_writer, False)
        self._without_ticket: deque[Run] = deque()
        self._loop = asyncio.get_running_loop()
        self._trouble = trouble
        self._issued = 0
        self._ready = self._watching = False
        self._stray_output = ""
        try:
            super().__init__(setting, options | {"tickets": self._tickets}, keep=(self._tickets,))
        except Exception:
            self._close_tickets()
            raise

    def call(self, run: Run) -> None:
        self._without_ticket.append(run)
        if len(self._without_ticket) == 1:
            self._issue()

    def _issue(self) -> None:
        """A pipe may hold as few as 4,096 tickets, and waiting for room would hold up the deadline."""
        while self._without_ticket:
            if not (run := self._without_ticket[0]).verdict:
                try:
                    os.write(self._ticket_writer, b".")
                except BlockingIOError:
                    self._loop.add_writer(self._ticket_writer, self._issue_more)
                    break
                self._issued += 1
                self._call(run)
                run.interrupt = partial(self._interrupt, run)
                if self._ready:
                    run.begin()
                if self._issued % _CALLS_A_LINE == 0:
                    self._channel.flush()
            self._without_ticket.popleft()
        if not self._watching:
            self._watch(None)

    def _issue_more(self) -> None:
        self._loop.remove_writer(self._ticket_writer)
        self._issue()

    def _watch(self, taken_before: int | None) -> None:
        left = 0
        if self._tickets >= 0:
            left = int.from_bytes(fcntl.ioctl(self._tickets, termios.FIONREAD, bytes(4)), sys.byteorder)
        taken = self._issued - left
        self._watching = left > 0
        if left and taken == taken_before:
            self._give_up()
            self.retire()
        elif left:
            self._loop.call_later(_STUCK_AFTER, self._watch, taken if self._ready else None)

    def _give_up(self) -> None:
        self.retired = True
        unstarted = 0
        with suppress(BlockingIOError):
            unstarted = len(os.read(self._tickets, 1 << 20))
        waiting = [self.runs.popitem()[1] for _ in range(unstarted)][::-1]
        waiting += [run for run in self._without_ticket if not run.verdict]
        self._without_ticket.clear()
        if not self._ready:  # It could not even start; another would fare no better.
            self.runs.update((run.id, run) for run in waiting)
            waiting = []
        self._trouble(list(self.runs.values()), waiting)

    def _interrupt(self, run: Run, grace: float) -> None:
        def kill_if_running() -> None:
            if run.id in self.runs:
                self.kill()

        if grace:
            self._channel.send("cancel", run.id)
            self._loop.call_later(grace, kill_if_running)
        else:
            self.kill()

    def _on_ready(self) -> None:
        self._ready = True
        for run in self.runs.values():
            run.begin()

    def _on_output(self, run_id: str, text: str) -> None:
        if run := self.runs.get(run_id):
            run.write(text)

    def _on_ended(self, run_id: str, failure: str | None, code: int | None, result: str | None) -> None:
        self.runs.pop(run_id).end(failure, code, result)
        if self.retired:
            self.retire()

    def _output(self, text: str) -> None:
        """What bypasses `sys.stdout` belongs to no one run, but explains a crash."""
        self._stray_output = (self._stray_output + text)[-8192:]
        if len(self.runs) == 1:
            next(iter(self.runs.values())).write(text)
            self._stray_output = ""

    def _gone(self, code: int) -> None:
        self._hear_last_words()
        self._give_up()
        self._close_tickets()
        while self.runs:
            run = self.runs.popitem()[1]
            run.write(self._stray_output)
            run.end(f"the worker process that async calls share ended: {describe_exit(code)}", code)

    def _close_tickets(self) -> None:
        self._loop.remove_writer(self._ticket_writer)
        os.close(self._tickets)
        os.close(self._ticket_writer)
        self._tickets = -1
