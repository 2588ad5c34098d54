"""One connection, and the collections behind it."""

from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING

import pymongo

from cronce.store import schema, server, upgrade
from cronce.store.alerts import Alerts
from cronce.store.connection import Session, close_database, in_order, open_database
from cronce.store.doorbell import Doorbell
from cronce.store.giving_way import GivingWay
from cronce.store.groups import Groups
from cronce.store.items import Items
from cronce.store.jobs import Jobs
from cronce.store.leases import Leases
from cronce.store.locks import Locks
from cronce.store.overview import Overview
from cronce.store.runs import Runs
from cronce.store.tasks import Tasks
from cronce.store.verdicts import Verdicts

if TYPE_CHECKING:
    from cronce.store.probe import Probed


class Store:
    def __init__(self, uri: str, timeout: float = 5.0) -> None:
        self._db = db = open_database(uri, timeout)
        self.name = db.name
        self.jobs = Jobs(db)
        self.locks = Locks(db)
        self.giving_way = GivingWay(db)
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

    async def probe(self) -> "Probed":
        from cronce.store.probe import probe

        return await probe(self._db)

    async def now(self) -> datetime:
        return await server.now(self._db)

    async def describe_server(self) -> server.Server:
        return await server.describe(self._db)

    def in_order(self) -> AbstractAsyncContextManager[Session]:
        return in_order(self._db)

    def within(self, seconds: float) -> AbstractContextManager[None]:
        return pymongo.timeout(seconds)

    async def close(self) -> None:
        await close_database(self._db)
