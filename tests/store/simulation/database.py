"""The real store on a real MongoDB, but for the clock: `$$NOW` and `$currentDate` tell the test's time."""

import asyncio
import copy
import inspect
from datetime import UTC, datetime
from unittest import mock

from pymongo import AsyncMongoClient, UpdateMany, UpdateOne
from pymongo.asynchronous.collection import AsyncCollection

from cronce.store.database import Store
from cronce.text import utc

# So far ahead that no TTL index takes anything away.
EPOCH = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
_WRITING = ("insert", "update", "delete", "bulk_write", "find_one_and")


class Clock:
    def __init__(self):
        self._milliseconds = 0

    def now(self):
        return EPOCH + self._milliseconds / 1000

    def date(self):
        return utc(self.now())

    def advance(self, seconds):
        self._milliseconds += max(0, round(seconds * 1000))


class Database:
    def __init__(self, server, name):
        self.clock = Clock()
        self.written = set()
        """The names of the collections that have been written to."""
        self._plain = server.client[name]
        self._loop = asyncio.new_event_loop()
        # One call at a time to one member needs no majority, and waiting for it would take most of the time.
        client = AsyncMongoClient(server.uri(), tz_aware=True, w=1, retryWrites=False)
        with mock.patch("cronce.store.database.open_database", return_value=_Timed(client[name], self)):
            self.store = Store(server.uri(name))
        self.run(self.store.prepare())

    def run(self, call):
        return self._loop.run_until_complete(call)

    def documents(self, collection):
        return {doc["_id"]: doc for doc in self._plain[collection].find(sort=[("_id", 1)])}

    def reset(self):
        self.clock = Clock()
        for collection in ("job_locks", "tasks", "runs", "verdicts", "nodes", "catalogs", "meta"):
            self._plain[collection].delete_many({})

    def close(self):
        self.run(self.store.close())
        self._loop.close()
        self._plain.client.drop_database(self._plain.name)


class _Timed:
    """Stands before one of the driver's databases or collections."""

    def __init__(self, target, database):
        self._target, self._database = target, database

    def __getitem__(self, name):
        return _Timed(self._target[name], self._database)

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if isinstance(value, AsyncCollection):
            return self[name]
        if not inspect.ismethod(value):
            return value

        def call(*arguments, **options):
            if name.startswith(_WRITING):
                self._database.written.add(self._target.name)
            return value(*_at(self._database.clock.date(), arguments), **options)

        return call


def _at(now, value):
    match value:
        case "$$NOW":
            return now
        case list() | tuple():
            return [_at(now, each) for each in value]
        case dict():
            timed = {key: _at(now, each) for key, each in value.items()}
            if stamped := timed.pop("$currentDate", None):
                timed["$set"] = timed.get("$set", {}) | dict.fromkeys(stamped, now)
            return timed
        case UpdateOne() | UpdateMany():
            timed = copy.copy(value)
            timed._filter, timed._doc = _at(now, value._filter), _at(now, value._doc)
            return timed
    return value
