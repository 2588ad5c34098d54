"""Replacing a client that a restored or rebuilt MongoDB has left behind.

A client never forgets the newest election, the set's name, its members or the latest signed time. So it
can refuse, or be refused by, the MongoDB that is now at the same address. After a failure a new client
gets a try, and takes over only if it works while the old one still does not.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

import pymongo
from pymongo import errors
from pymongo.read_concern import ReadConcern

from cronce.errors import UsageError
from cronce.store.belief import belief_of, is_worth_a_new_client, primary_of, seeds_of
from cronce.store.cancelling import cancel_all
from cronce.store.connection import Database, StoreError, close_database, look_for_a_primary
from cronce.store.standalone import fit_write_retries

T = TypeVar("T")

_SLOW_READ = 0.5
# The driver looks for a primary twice a second, so the first two are one look and two.
_FIRST_TRIAL, _SECOND_TRIAL, _FOR_THE_NEW = 0.4, 0.9, 5.0
_ANOTHER_FAILURE_AFTER = 30.0


class Renewal:
    """The owner of the client. It does nothing until it is told of a failure."""

    def __init__(
        self, uri: str, connect: Callable[[], Database], renewed: Callable[[Database], None], timeout: float
    ) -> None:
        self.db = connect()
        self._uri_retries_writes = self.db.client.options.retry_writes
        self._uri, self._connect, self._renewed, self._timeout = uri, connect, renewed, timeout
        self._failing_since = self._failed_at = self._tried_at = -math.inf
        self._inquiry: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._spare: list[Database] = []
        """The one on trial, and those that were replaced and are yet to be closed."""
        self._closed = False

    def primary(self) -> frozenset[object]:
        return primary_of(self.db.client.topology_description)

    def fit_to_server(self) -> None:
        fit_write_retries(self.db, wanted=self._uri_retries_writes)

    def doubt(self) -> asyncio.Task[None] | None:
        """Something has failed. There is one inquiry at a time, in the background."""
        look_for_a_primary(self.db)
        if not self._closed and (self._inquiry is None or self._inquiry.done()):
            self._inquiry = self._start(self._inquire())
        return self._inquiry

    async def read(self, read: Callable[[Database], Awaitable[T]]) -> T:
        """It is repeated on the new client, if one takes over meanwhile."""
        db = self.db
        reading = asyncio.ensure_future(read(db))
        try:
            while self.db is db and not (await asyncio.wait([reading], timeout=_SLOW_READ))[0]:
                if not self.primary():
                    self.doubt()
            if self.db is db:
                refused = isinstance(error := reading.exception(), StoreError) and not error.timeout
                if (refused or not (error or self.primary())) and (inquiry := self.doubt()):
                    await asyncio.wait([inquiry], timeout=self._timeout)
            if self.db is db:
                self.fit_to_server()
                return reading.result()
        finally:
            reading.cancel()
            reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await read(self.db)

    async def close(self) -> None:
        self._closed = True
        await cancel_all(self._tasks)
        await asyncio.gather(*map(close_database, [self.db, *self._spare]))

    async def _inquire(self) -> None:
        failure, now = await _failure(_serve(self.db), _FIRST_TRIAL), time.monotonic()
        if failure is None:
            self._failed_at = -math.inf
            return
        if now - self._failed_at > _ANOTHER_FAILURE_AFTER:
            self._failing_since = now
        self._failed_at = now
        if is_worth_a_new_client(
            belief_of(self.db.client.topology_description, seeds_of(self._uri)),
            timed_out=failure.timeout,
            failing_for=now - self._failing_since,
            tried_ago=now - self._tried_at,
        ):
            with suppress(UsageError):  # A file that the URI names is gone for now.
                await self._try(self._connect())
            self._tried_at = time.monotonic()

    async def _try(self, new: Database) -> None:
        self._spare.append(new)
        began = time.monotonic()
        works = await _failure(_lead(new), _FOR_THE_NEW) is None
        # If an outage has just ended, or MongoDB is only slow, the old one works too.
        if works and await _failure(_serve(self.db), max(_SECOND_TRIAL, time.monotonic() - began)):
            old, self.db = self.db, new
            self.fit_to_server()
            self._spare = [old if each is new else each for each in self._spare]
            self._renewed(new)
            self._start(self._discard(old, after=self._timeout))  # What is under way may end by itself.
        else:
            await self._discard(new)

    async def _discard(self, db: Database, after: float = 0.0) -> None:
        await asyncio.sleep(after)
        await close_database(db)
        self._spare = [each for each in self._spare if each is not db]  # Clients of one URI are equal.

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # In a context of its own, or it would inherit the deadline of the call that failed.
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _failure(trial: Awaitable[object], seconds: float) -> StoreError | None:
    try:
        with pymongo.timeout(seconds):
            async with asyncio.timeout(seconds + 1):  # The driver's does not cover looking a name up.
                await trial
    except StoreError as error:
        return error
    except TimeoutError:
        return errors.NetworkTimeout("the client is stuck")
    return None


async def _serve(db: Database) -> dict[str, Any]:
    hello = await db.command("hello")
    if not hello.get("isWritablePrimary"):
        raise errors.NotPrimaryError("the server takes no writes")
    await db.meta.find_one({"_id": "schema"})
    return hello


async def _lead(db: Database) -> None:
    """A new client cannot tell a deposed primary, but only the true one answers a linearizable read."""
    if "setName" in await _serve(db):
        await db.meta.with_options(read_concern=ReadConcern("linearizable")).find_one({"_id": "schema"})
