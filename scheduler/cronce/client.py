"""`cronce.Client`: the operations of the command line, for Python programs."""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar, overload

from cronce import rows
from cronce.errors import UsageError
from cronce.loop import Loop
from cronce.operations import backfill, control, jobs, nodes, pipelines, retry, runs, submit, tasks, why
from cronce.operations.connection import Connection, find_uri
from cronce.payloads import MAX_ITEMS, MAX_MESSAGES
from cronce.rows import Row
from cronce.store.database import Store

P = ParamSpec("P")
T = TypeVar("T")


class _Link:
    """A connection, and the thread that runs its event loop."""

    def __init__(self, uri: str, timeout: float) -> None:
        self.connection = Connection(uri, timeout)
        self.pid, self.loop, self._closed = os.getpid(), Loop(), asyncio.Event()
        threading.Thread(target=self._serve, name="cronce-client", daemon=True).start()

    def close(self) -> None:
        if self.pid == os.getpid():
            self.loop.call_soon_threadsafe(self._closed.set)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._closed.wait())
            runner.run(self.connection.close())


class Client:
    """Blocking, and safe to share between threads and across a fork. docs/python.md has the details.

    Rows have the fields of the command line's `--json`, with aware datetimes for times.
    """

    def __init__(
        self,
        mongo_uri: str | None = None,
        *,
        config: str | os.PathLike[str] | None = None,
        timeout: float = 15.0,
    ) -> None:
        """Without a URI, it is found as the command line finds it. `timeout` bounds each wait for MongoDB."""
        self._uri, self._timeout = find_uri(mongo_uri, config), timeout
        self._links: dict[int, tuple[_Link, Callable[[], object]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A later call connects again."""
        if found := self._links.pop(os.getpid(), None):
            found[1]()

    def enqueue(
        self,
        job: str,
        payload: Any = None,
        *,
        group: str | None = None,
        key: str | None = None,
        delay: float | timedelta = 0,
    ) -> str:
        """Queue a message, and return its task's id. A known key queues nothing, and returns the first id."""
        return self.enqueue_many(
            job, [payload], group=group, keys=None if key is None else [key], delay=delay
        )[0]

    def enqueue_many(
        self,
        job: str,
        payloads: Iterable[Any],
        *,
        group: str | None = None,
        keys: Iterable[str] | None = None,
        delay: float | timedelta = 0,
    ) -> list[str]:
        """Queue a message for each payload, in order. If one is refused, none is queued."""
        seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
        listed = None if keys is None else _listed(keys, "keys")
        return self._call(
            submit.enqueue, job, _listed(payloads, "payloads"), group=group, keys=listed, delay=seconds
        ).ids

    def enqueue_each(
        self, job: str, items: Iterable[Any], *, payload: Any = None, key: str | None = None
    ) -> str:
        """Queue one run that fans out over the items, and return its task's id."""
        listed = _listed(items, "items", MAX_ITEMS)
        return self._call(submit.enqueue_each, job, listed, payload=payload, key=key).ids[0]

    def trigger(self, job: str, payload: Any = None) -> str:
        """Run the job once, as soon as its lock is free. Returns the task's id."""
        return self._call(submit.trigger, job, payload)

    @overload
    def backfill(
        self,
        job: str,
        start: datetime,
        end: datetime,
        *,
        timezone: str | None = None,
        followers: bool = False,
        stop_on_failure: bool = False,
        dry_run: Literal[False] = False,
    ) -> list[str]: ...

    @overload
    def backfill(
        self,
        job: str,
        start: datetime,
        end: datetime,
        *,
        timezone: str | None = None,
        followers: bool = False,
        stop_on_failure: bool = False,
        dry_run: Literal[True],
    ) -> list[datetime]: ...

    def backfill(
        self,
        job: str,
        start: datetime,
        end: datetime,
        *,
        timezone: str | None = None,
        followers: bool = False,
        stop_on_failure: bool = False,
        dry_run: bool = False,
    ) -> list[str] | list[datetime]:
        """Run the past slots from `start` to `end`, both included. Naive times are in `timezone`, or UTC.

        Returns the tasks' ids, or with `dry_run` the slots. With `followers` or `stop_on_failure` it blocks,
        and runs one slot at a time; the latter raises at the first that does not succeed.
        """
        planned = self._call(backfill.plan, job, start, end, timezone=timezone, followers=followers)
        if dry_run:
            return planned.slots
        if followers or stop_on_failure:
            return self._call(backfill.in_turn, planned, followers=followers, stop_on_failure=stop_on_failure)
        return self._call(backfill.queue, planned)

    def retry(self, run_id: str) -> str:
        """Run it again; of a fan-out, only the failed items. Returns the task's id."""
        return self._call(retry.retry, run_id)

    def retry_set_aside(self, job: str) -> list[str]:
        """Queue all the job's set-aside messages again. Returns their ids."""
        return self._call(retry.retry_set_aside, job)

    def wait(self, task_id: str, timeout: float | None = None, *, followers: bool = False) -> Row:
        """Block until the task has ended, and return its last run; with `followers`, its whole pipeline."""
        if followers:
            return rows.pipeline(self._call(pipelines.wait, task_id, timeout))
        return rows.run_in_full(self._call(tasks.wait, task_id, timeout))

    def pipeline(self, run_or_task_id: str) -> Row:
        """The `state` of its pipeline, and the `steps` as rows of history."""
        return rows.pipeline(self._call(pipelines.pipeline, run_or_task_id))

    def status(self) -> list[Row]:
        return [rows.job(job) for job in self._call(jobs.status).jobs]

    def history(self, job: str | None = None, limit: int = 20) -> list[Row]:
        return [rows.run(run) for run in self._call(runs.history, job, limit)]

    def logs(self, job_or_run_id: str) -> str:
        """The output of a run, or of a job's latest."""
        return self._call(runs.logs, job_or_run_id).output

    def why(self, job: str) -> str:
        return self._call(why.why, job)

    def nodes(self) -> list[Row]:
        return [rows.node(node) for node in self._call(nodes.nodes)]

    def tasks(self, job: str | None = None, *, state: str | None = None, limit: int = 50) -> list[Row]:
        """Those that are `set_aside`, `running` or `waiting`."""
        return [rows.task(task) for task in self._call(tasks.listing, job, state, limit)]

    def pause(self, job: str | None = None, *, all: bool = False) -> None:
        self._call(control.set_paused, _one_or_all(job, all), True, control.whoami())

    def resume(self, job: str | None = None, *, all: bool = False) -> None:
        self._call(control.set_paused, _one_or_all(job, all), False, control.whoami())

    def cancel(self, job_or_run_id: str, *, queued: bool = False) -> int:
        """Returns how many runs and tasks were cancelled. `queued` includes a job's waiting tasks."""
        return self._call(control.cancel, job_or_run_id, control.whoami(), queued=queued)

    def drain(self, node: str, *, wait: bool = False, undo: bool = False) -> None:
        self._call(nodes.drain, node, wait=wait, undo=undo)

    def forget(self, job: str) -> None:
        self._call(control.forget, job)

    def _call(
        self, operation: Callable[Concatenate[Store, P], Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        # By process, and with no lock that a fork could catch closed. A parent's link is left untouched.
        if (found := self._links.get(os.getpid())) is None:
            link = _Link(self._uri, self._timeout)
            new = link, weakref.finalize(self, link.close)
            if (found := self._links.setdefault(os.getpid(), new)) is not new:
                new[1]()
        link = found[0]
        future = asyncio.run_coroutine_threadsafe(link.connection.call(operation, *args, **kwargs), link.loop)
        try:
            return future.result()
        finally:
            future.cancel()


def _one_or_all(job: str | None, everything: bool) -> str | None:
    if (job is None) != everything:
        raise UsageError("name one job, or pass all=True")
    return job


def _listed(values: Iterable[T], what: str, most: int = MAX_MESSAGES) -> list[T]:
    if isinstance(values, str | bytes | Mapping):
        raise UsageError(f"{what} must be a list, not one {type(values).__name__}")
    listed = list(islice(values, most + 1))
    if len(listed) > most:
        raise UsageError(f"there are more {what} than the limit of {most:,}; send them in several calls")
    return listed
