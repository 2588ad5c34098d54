"""One connection, and the collections behind it."""

import secrets
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import UTC, datetime

import pymongo

from cronce.store import schema, upgrade
from cronce.store.alerts import Alerts
from cronce.store.connection import Doc, Session, open_database
from cronce.store.doorbell import Doorbell
from cronce.store.groups import Groups
from cronce.store.items import Items
from cronce.store.jobs import Jobs
from cronce.store.leases import Leases
from cronce.store.locks import Locks
from cronce.store.overview import Overview
from cronce.store.runs import Runs
from cronce.store.tasks import Tasks
from cronce.store.verdicts import Verdicts


class Store:
    def __init__(self, uri: str, timeout: float = 5.0) -> None:
        self._db = db = open_database(uri, timeout)
        self.name = db.name
        self.jobs = Jobs(db)
        self.locks = Locks(db)
        self.leases = Leases(db)
        self.verdicts = Verdicts(db)
        self.runs = Runs(db)
        self.tasks = Tasks(db)
        self.groups = Groups(db)
        self.items = Items(db)
        self.alerts = Alerts(db)
        self.doorbell = Doorbell(db)
        self.overview = Overview(db)

    async def check_schema(self) -> bool:
        return await schema.check(self._db)

    async def prepare(self) -> None:
        await schema.prepare(self._db)

    async def require_schema(self, version: int, feature: str) -> None:
        """Before storing what a node that reads less would mishandle. `feature` names it for the user."""
        await upgrade.require_version(self._db, version, feature)

    async def try_writing(self) -> None:
        """Raises unless this user may do what a node does. It leaves nothing behind."""
        scratch = self._db[f"doctor_{secrets.token_hex(4)}"]
        await scratch.create_index("probe")
        try:
            await scratch.find_one_and_update({}, {"$set": {"probe": 1}}, upsert=True)
            await scratch.delete_many({})
        finally:
            await scratch.drop()

    async def now(self) -> datetime:
        moment: datetime = (await self._db.command("hello"))["localTime"]
        return moment.replace(tzinfo=UTC)

    async def describe_server(self) -> Doc:
        hello, build = await self._db.command("hello"), await self._db.command("buildInfo")
        return {
            "version": tuple(build["versionArray"][:3]),
            "members": len(hello.get("hosts", ())),
            "sharded": hello.get("msg") == "isdbgrid",
        }

    def in_order(self) -> AbstractAsyncContextManager[Session]:
        """A session whose reads never go back in time, even across an election."""
        return self._db.client.start_session(causal_consistency=True)

    def within(self, seconds: float) -> AbstractContextManager[None]:
        return pymongo.timeout(seconds)

    async def close(self) -> None:
        with pymongo.timeout(0.5):
            await self._db.client.close()
