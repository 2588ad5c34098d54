"""One document that nodes watch, and that is touched to say "look again". It is only a hint."""

from collections.abc import Callable
from contextlib import suppress

from pymongo import WriteConcern
from pymongo.errors import OperationFailure

from cronce.store.connection import Database, StoreError

_NEEDS_REPLICA_SET, _UNAUTHORIZED = 40573, 13


class Doorbell:
    def __init__(self, db: Database) -> None:
        self._bell = db.doorbell.with_options(write_concern=WriteConcern(1))

    async def ring(self) -> None:
        with suppress(StoreError):  # Nodes poll too.
            await self._bell.update_one({"_id": "bell"}, {"$inc": {"rings": 1}}, upsert=True)

    async def listen(self, rang: Callable[[], None]) -> None:
        """Calls once when it starts to listen. Returns only if the server has no change streams for us."""
        try:
            while True:
                async with await self._bell.watch(
                    [{"$project": {"_id": True}}], max_await_time_ms=2000
                ) as rings:
                    rang()
                    while rings.alive:
                        if await rings.try_next():
                            rang()
        except OperationFailure as error:
            if error.code not in (_NEEDS_REPLICA_SET, _UNAUTHORIZED):
                raise
