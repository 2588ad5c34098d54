"""Opening MongoDB with the settings that the protocol relies on."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import pymongo
from pymongo import AsyncMongoClient, ReadPreference, WriteConcern, errors
from pymongo.asynchronous.client_session import AsyncClientSession
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.read_concern import ReadConcern

from cronce.errors import UsageError
from cronce.store import cancelling
from cronce.store.uri import MALFORMED, check_uri

Doc = dict[str, Any]
Database = AsyncDatabase[Doc]
Session = AsyncClientSession | None
StoreError = errors.PyMongoError
"""After this error a write may have applied, or may yet."""

CHUNK = 2000
_REFUSALS = (errors.PyMongoError, ValueError, TypeError)

T = TypeVar("T")


def open_database(uri: str, timeout: float) -> Database:
    check_uri(uri)
    cancelling.make_safe()
    try:
        return _open(uri, timeout)
    except OSError as error:
        raise UsageError(f"a file named in the MongoDB URI cannot be used: {error}") from None
    except _REFUSALS:
        pass  # The driver's own messages quote parts of a malformed URI, which can be the password.
    try:
        _open(uri.partition("?")[0], timeout)
    except _REFUSALS:
        raise UsageError(MALFORMED) from None
    raise UsageError(
        "the options after ? in the MongoDB URI do not go with each other, or with its hosts or its login; "
        "leave them out one by one to find which"
    )


def _open(uri: str, timeout: float) -> Database:
    """It connects at the first operation."""
    client: AsyncMongoClient[Doc] = AsyncMongoClient(
        uri, tz_aware=True, timeoutMS=int(timeout * 1000), connectTimeoutMS=5000, appname="cronce"
    )
    return client.get_default_database(
        "cronce",
        read_preference=ReadPreference.PRIMARY,
        read_concern=ReadConcern("majority"),
        write_concern=WriteConcern("majority", j=True),
    )


async def close_database(db: Database) -> None:
    # The driver's timeout does not cover the wait for its own tasks.
    with pymongo.timeout(0.5), suppress(TimeoutError):
        async with asyncio.timeout(2):
            await db.client.close()


@asynccontextmanager
async def in_order(db: Database) -> AsyncIterator[AsyncClientSession]:
    """A session whose reads never go back in time, even across an election."""
    try:
        async with db.client.start_session(causal_consistency=True) as session:
            yield session
    except errors.ConfigurationError:
        # A connection made while mongod was starting believes for ever that there are no sessions.
        # The driver keeps it in its pool, and has no public way to drop it short of closing the client.
        for server in list(db.client._topology._servers.values()):
            await server.pool.reset_without_pause()
        raise


def look_for_a_primary(db: Database) -> None:
    """Has the driver ask each member anew, if it knows of none.

    Left alone, it waits up to 10 s for a member to report a change. If it has lost sight of a primary
    that is well, none does. There is no public way to end that wait.
    """
    topology = db.client._topology
    if topology and not topology.description.has_writable_server():
        for server in list(topology._servers.values()):
            # One that is yet to answer is left to it, or on a slow link it never would.
            if server._monitor._server_description.topology_version:
                server._monitor.cancel_check()


def chunks(values: Sequence[T], size: int = CHUNK) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))
