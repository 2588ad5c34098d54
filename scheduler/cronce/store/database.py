"""One connection, and the collections behind it."""

from asyncio import CancelledError
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import pymongo

from cronce.store import schema, server, upgrade
from cronce.store.alerts import Alerts
from cronce.store.app_schedules import AppSchedules
from cronce.store.cancels import Cancels
from cronce.store.connection import Database, Session, StoreError, in_order, open_database
from cronce.store.doorbell import Doorbell
from cronce.store.firings import Firings
from cronce.store.giving_way import GivingWay
from cronce.store.groups import Groups
from cronce.store.history import History
from cronce.store.holdings import Holdings
from cronce.store.indexing import IndexBuilder
from cronce.store.items import Items
from cronce.store.jobs import Jobs
from cronce.store.joins import Joins
from cronce.store.leases import Leases
from cronce.store.locks import Locks
from cronce.store.outputs import Outputs
from cronce.store.overview import Overview
from cronce.store.pipelines import Pipelines
from cronce.store.rates import Rates
from cronce.store.renewal import Renewal
from cronce.store.runs import Runs
from cronce.store.task_list import TaskList
from cronce.store.tasks import Tasks
from cronce.store.timeline import Timeline
from cronce.store.trail import Trail
from cronce.store.verdicts import Verdicts

if TYPE_CHECKING:
    from cronce.store.probe import Probed


class Store:
    """Its parts hold nothing but collections, so that they can move to another client. See renewal.py."""

    def __init__(self, uri: str, timeout: float = 5.0) -> None:
        self._renewal = Renewal(uri, lambda: open_database(uri, timeout), self._move_to, timeout)
        self._indexes = IndexBuilder(timeout)
        db = self._db
        self.name = db.name
        self.jobs = Jobs(db)
        self.locks = Locks(db)
        self.giving_way = GivingWay(db)
        self.leases = Leases(db)
        self.verdicts = Verdicts(db)
        self.runs = Runs(db)
        self.history = History(db)
        self.timeline = Timeline(db)
        self.outputs = Outputs(db)
        self.tasks = Tasks(db)
        self.task_list = TaskList(db)
        self.groups = Groups(db)
        self.items = Items(db)
        self.app_schedules = AppSchedules(db)
        self.firings = Firings(db)
        self.rates = Rates(db)
        self.joins = Joins(db)
        self.pipelines = Pipelines(db)
        self.alerts = Alerts(db)
        self.trail = Trail(db)
        self.doorbell = Doorbell(db)
        self.overview = Overview(db)
        self.holdings = Holdings(db)
        self.cancels = Cancels(db)

    @property
    def _db(self) -> Database:
        return self._renewal.db

    def _move_to(self, db: Database) -> None:
        """In place, since the parts of a node keep those of the store."""
        for name, part in vars(self).items():
            if not name.startswith("_") and name != "name":
                type(part).__init__(part, db)

    def primary(self) -> frozenset[object]:
        """Differs after each election and each restart. Empty while none is known."""
        return self._renewal.primary()

    async def check_version(self) -> None:
        await self._renewal.read(schema.read)

    async def check_schema(self) -> bool:
        """False if the database is yet to be prepared, or has come back without an index."""
        return await self._renewal.read(schema.is_prepared)

    async def prepare(self) -> None:
        with self.watching():
            await self.check_version()
            await self._indexes.build(self._db)

    async def require_schema(self, version: int, feature: str) -> None:
        """Before storing what a node that reads less would mishandle. `feature` names it for the user."""
        await upgrade.require_version(self._db, version, feature)

    async def probe(self) -> "Probed":
        from cronce.store.probe import probe

        return await probe(self._db)

    async def now(self) -> datetime:
        self._renewal.fit_to_server()  # A node asks at each heartbeat.
        with self.watching():
            return await server.now(self._db)

    async def describe_server(self) -> server.Server:
        return await server.describe(self._db)

    @asynccontextmanager
    async def in_order(self, after: Session = None) -> AsyncIterator[Session]:
        """A session serves one request at a time, so work side by side has one each, `after` a common one."""
        with self.watching():
            async with in_order(self._db) as session:
                if after and after.cluster_time and after.operation_time:
                    session.advance_cluster_time(after.cluster_time)
                    session.advance_operation_time(after.operation_time)
                yield session

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        with self.watching(), pymongo.timeout(seconds):
            yield

    @contextmanager
    def watching(self) -> Iterator[None]:
        """If a call in here fails or is given up, the store asks whether its client is to blame."""
        try:
            yield
        except (StoreError, CancelledError):
            self._renewal.doubt()
            raise

    async def close(self) -> None:
        await self._indexes.close()
        await self._renewal.close()
