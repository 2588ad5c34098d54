"""Inside a shared worker: ending what a stopped call leaves behind, without harm to the calls beside it."""

import asyncio
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from typing import Any

from cronce.runners import census
from cronce.runners.started import CALL, Call, call_of, current_call


def task_factory(loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> Any:
    task = asyncio.Task(work, loop=loop, **options)
    if call := current_call():
        call.tasks.add(task)
    return task


class Survey:
    """What goes on in this worker now, and for whom. One serves all the calls that are being stopped."""

    def __init__(self, under_way: Sequence[Call]) -> None:
        # Threads before processes, or one could start a process and end between the two looks.
        self.busy = {context.get(CALL) for context in (*_contexts_of_timers(), *_contexts_in_threads())}
        self.busy |= {*map(call_of, threading.enumerate()), *(call for call in under_way if call.work)}
        owners = {pid: call for call in under_way for pid in tuple(call.processes)}
        statuses = {member.pid: census.status(member.pid) for member in census.members({os.getsid(0)})}
        parents = {pid: it.parent for pid, it in statuses.items() if it and it.alive and pid != os.getpid()}
        self.processes: dict[Call | None, list[int]] = {}
        """Under None, those that could be any call's, such as orphans and a process pool's."""
        for pid in parents:
            ancestor = pid
            while ancestor not in owners and ancestor in parents:
                ancestor = parents[ancestor]
            self.processes.setdefault(owners.get(ancestor), []).append(pid)


class Stopping:
    def __init__(self, call: Call, grace: float) -> None:
        self._call, self._kill_at = call, time.monotonic() + grace
        self._asked: set[object] = set()

    def press(self, survey: Survey) -> bool:
        """Ask what is left to end. True if anything is. Threads and timers can only be waited for."""
        call = self._call
        tasks = [task for task in call.tasks if not task.done()]
        for task in tasks:
            if self._is_news(task):
                task.cancel()
        for future, work in call.work.copy().items():
            if not future.cancel():
                work.interrupt(asyncio.CancelledError)
        processes = survey.processes.get(call, [])
        call.processes.update(processes)  # They stay the call's when their parent dies.
        for pid in processes:
            with suppress(OSError):
                if time.monotonic() >= self._kill_at:
                    os.kill(pid, signal.SIGKILL)
                elif self._is_news(pid):
                    os.kill(pid, signal.SIGTERM)
        return bool(tasks or processes or None in survey.processes or call in survey.busy)

    def _is_news(self, thing: object) -> bool:
        """Asking twice would cut its clean-up short."""
        known = thing in self._asked
        self._asked.add(thing)
        return not known


def _contexts_of_timers() -> list[Context]:
    loop: Any = asyncio.get_running_loop()
    due: list[Any] = [handle for handle in tuple(loop._ready) if isinstance(handle, asyncio.TimerHandle)]
    return [timer._context for timer in (*loop._scheduled, *due) if not timer.cancelled()]


def _contexts_in_threads() -> list[Context]:
    """Thread pools other than Python's, such as AnyIO's, hold the context of the call that they work for."""
    return [
        value
        for thread, innermost in sys._current_frames().items()
        if thread != threading.get_ident()
        for frame, _ in traceback.walk_stack(innermost)
        for value in list(frame.f_locals.values())
        if type(value) is Context
    ]
