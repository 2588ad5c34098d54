"""`ping`: telling an outside dead-man check that a run has begun, and how it ended. No run waits."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from cronce.config.job import Job
from cronce.model.completion import finals
from cronce.model.run import FINE, Kind, RunState
from cronce.node import reports
from cronce.node.completion.completer import Completed
from cronce.node.execution.call import Call
from cronce.node.log import Log
from cronce.node.routines import Spawn
from cronce.runners.threads import in_thread

_START, _SUCCESS, _FAIL = "/start", "", "/fail"
_MOST_WAITING, _AT_ONCE_FOR_A_HOST = 20, 8
_PAUSES = (1.0, 5.0)


class Pinger:
    """A check's pings go in order, or a late start would look like a run that never ends."""

    def __init__(
        self, jobs: Callable[[], Mapping[str, Job]], in_use: Callable[[], bool], spawn: Spawn, log: Log
    ) -> None:
        self._jobs, self._in_use, self._spawn, self._log = jobs, in_use, spawn, log
        self._waiting: dict[str, deque[tuple[str, str]]] = {}
        """By URL, each job and suffix. A check needs only the newest."""
        self._hosts: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def is_sending(self) -> bool:
        return bool(self._waiting)

    def started(self, calls: Sequence[Call]) -> None:
        for call in calls if self._in_use() else ():
            if call.first.attempt.kind is not Kind.ITEM:
                self._add(call.job, _START)

    def completed(self, done: Completed) -> None:
        if not self._in_use():
            return
        ours = dict(reports.endings(done.offered))
        for claim, ending in finals(done.conclusions):
            # Whoever wrote it off while we were away has told of it, and newer runs may have succeeded.
            is_old_news = done.own and ending.state is RunState.LOST and ours.get(claim) is not ending
            job = self._jobs().get(claim.job)
            if job and not is_old_news and ending.batch in (None, claim.run_id):
                self._add(job, _SUCCESS if ending.state in FINE else _FAIL)

    def _add(self, job: Job, suffix: str) -> None:
        if url := job.keys.ping:
            if url not in self._waiting:
                self._waiting[url] = deque(maxlen=_MOST_WAITING)
                self._spawn(self._work_through(url))
            self._waiting[url].append((job.name, suffix))

    async def _work_through(self, url: str) -> None:
        waiting = self._waiting[url]
        turn = self._hosts.setdefault(urlsplit(url).netloc, asyncio.Semaphore(_AT_ONCE_FOR_A_HOST))
        try:
            while waiting:
                job, suffix = waiting.popleft()
                for pause in (*_PAUSES, None):
                    async with turn:
                        problem = await in_thread(partial(_send, url, suffix))
                    if not problem or pause is None or waiting:
                        break
                    await asyncio.sleep(pause)
                if problem:
                    what = suffix.lstrip("/") or "success"
                    self._log.warn("ping_failed", f"{job}: the {what} ping failed: {problem}", job=job)
        finally:
            del self._waiting[url]


def _send(url: str, suffix: str) -> str | None:
    from cronce.runners.pinging import send  # It is slow to import, so not on the loop.

    return send(url, suffix)
