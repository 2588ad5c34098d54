"""One connection, and the collections behind it."""

from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, Generic, TypeVar

import pymongo

from cronce.store import schema, server, upgrade
from cronce.store.connection import Database, Session, StoreError, in_order, look_for_a_primary, open_database
from cronce.store.indexing import IndexBuilder
from cronce.store.renewal import Renewal

if TYPE_CHECKING:
    from cronce.store.alerts import Alerts
    from cronce.store.app_schedules import AppSchedules
    from cronce.store.cancels import Cancels
    from cronce.store.doorbell import Doorbell
    from cronce.store.firings import Firings
    from cronce.store.giving_way import GivingWay
    from cronce.store.groups import Groups
    from cronce.store.history import History
    from cronce.store.holdings import Holdings
    from cronce.store.items import Items
    from cronce.store.jobs import Jobs
    from cronce.store.joins import Joins
    from cronce.store.leases import Leases
    from cronce.store.locks import Locks
    from cronce.store.losses import Losses
    from cronce.store.outputs import Outputs
    from cronce.store.overview import Overview
    from cronce.store.pipelines import Pipelines
    from cronce.store.probe import Probed
    from cronce.store.rates import Rates
    from cronce.store.runs import Runs
    from cronce.store.schedule_list import ScheduleList
    from cronce.store.task_list import TaskList
    from cronce.store.tasks import Tasks
    from cronce.store.timeline import Timeline
    from cronce.store.trail import Trail
    from cronce.store.verdicts import Verdicts

T = TypeVar("T")


class _Part(Generic[T]):
    """Made at its first use, since importing them all would take a command longer than its work.

    Its name says where it is: `task_list` is the class `TaskList` in task_list.py.
    """

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def load(self) -> Callable[[Database], T]:
        module = import_module(f"cronce.store.{self._name}")
        kind: Callable[[Database], T] = getattr(module, self._name.title().replace("_", ""))
        return kind

    def __get__(self, store: "Store", _owner: type) -> T:
        # From now on the store's own attribute is found first.
        part = vars(store)[self._name] = self.load()(store._db)
        return part


class Store:
    """Its parts hold nothing but collections, so that they can move to another client. See renewal.py."""

    jobs: "_Part[Jobs]" = _Part()
    locks: "_Part[Locks]" = _Part()
    giving_way: "_Part[GivingWay]" = _Part()
    leases: "_Part[Leases]" = _Part()
    verdicts: "_Part[Verdicts]" = _Part()
    runs: "_Part[Runs]" = _Part()
    history: "_Part[History]" = _Part()
    timeline: "_Part[Timeline]" = _Part()
    outputs: "_Part[Outputs]" = _Part()
    tasks: "_Part[Tasks]" = _Part()
    task_list: "_Part[TaskList]" = _Part()
    groups: "_Part[Groups]" = _Part()
    items: "_Part[Items]" = _Part()
    app_schedules: "_Part[AppSchedules]" = _Part()
    schedule_list: "_Part[ScheduleList]" = _Part()
    firings: "_Part[Firings]" = _Part()
    rates: "_Part[Rates]" = _Part()
    joins: "_Part[Joins]" = _Part()
    pipelines: "_Part[Pipelines]" = _Part()
    alerts: "_Part[Alerts]" = _Part()
    trail: "_Part[Trail]" = _Part()
    doorbell: "_Part[Doorbell]" = _Part()
    overview: "_Part[Overview]" = _Part()
    holdings: "_Part[Holdings]" = _Part()
    losses: "_Part[Losses]" = _Part()
    cancels: "_Part[Cancels]" = _Part()

    def __init__(self, uri: str, timeout: float = 5.0) -> None:
        self._renewal = Renewal(uri, lambda: open_database(uri, timeout), self._move_to, timeout)
        self._indexes = IndexBuilder(timeout)
        self.name = self._db.name

    @property
    def _db(self) -> Database:
        return self._renewal.db

    def _move_to(self, db: Database) -> None:
        """In place, since the parts of a node keep those of the store."""
        for name, part in vars(self).items():
            if name in _PARTS:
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
        look_for_a_primary(self._db)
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


_PARTS = {name: part for name, part in vars(Store).items() if isinstance(part, _Part)}


def import_all_parts() -> None:
    """For a process that lives long. Later it may be out of descriptors, or find the files upgraded."""
    for part in _PARTS.values():
        part.load()
