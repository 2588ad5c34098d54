"""Publishing this node's jobs, and agreeing with the other nodes on whose definition wins."""

import time
from collections.abc import Callable
from datetime import timedelta

from cronce.config.job import Config, Job
from cronce.model import agreement, lock_transitions
from cronce.model.digest import digest
from cronce.model.lease import Catalog, Tenure
from cronce.model.spec import Definition
from cronce.node.events import Event, Events
from cronce.node.log import Log
from cronce.node.routines import Routine
from cronce.node.session.clock import Clock
from cronce.store.database import Store
from cronce.text import counted

_CATALOG_LIFE = timedelta(days=2)
_REFRESH_EVERY = 3600.0
_LONGEST_PATIENCE = 10.0


class Definitions:
    """The owner of the node's catalog. The node has joined once its definitions are published."""

    def __init__(
        self,
        tags: frozenset[str],
        store: Store,
        clock: Clock,
        config: Callable[[], Config],
        tenure: Callable[[], Tenure],
        events: Events,
        log: Log,
    ) -> None:
        self._tags, self._store, self._clock, self._config, self._tenure = tags, store, clock, config, tenure
        self._events, self._log = events, log
        self._catalog: str | None = None
        self._joined_under: str | None = None
        self._listed: tuple[Config, str] | None = None
        self._listed_at = 0.0
        self._patient_until: float | None = None
        self.routine = Routine("definitions", self._reconcile, 60, rest=0.02)
        events.on(
            *(Event.RELOADED, Event.CATALOG_PUBLISHED, Event.MEMBERS_CHANGED, Event.ORPHAN_DEFINITION_SEEN),
            Event.RECONNECTED,
            do=self.routine.again,
        )

    def catalog(self) -> str | None:
        return self._catalog

    def has_joined(self) -> bool:
        return self._joined_under is not None and self._joined_under == self._tenure().lease

    async def _reconcile(self) -> None:
        config, lease = self._config(), self._tenure().lease
        if lease is None:
            return
        if not self._listed or self._listed[0] is not config or self._listed[1] != lease or self._is_stale():
            await self._list(config)
            self._listed, self._listed_at = (config, lease), time.monotonic()
        # The lease must name our catalog first, or the others would undo what we publish.
        if self._tenure().catalog != self._catalog:
            return self._events.tell(Event.REPORT_CHANGED)
        if not await self._publish(config):
            return self.routine.again(0.1)
        if not self.has_joined() and self._tenure().lease == lease:
            self._joined_under = lease
            self._log.say("joined", f"joined with {counted(len(config.jobs), 'job')}", lease=lease)
            self._events.tell(Event.JOINED)

    def _is_stale(self) -> bool:
        return time.monotonic() - self._listed_at > _REFRESH_EVERY

    async def _list(self, config: Config) -> None:
        jobs = config.jobs.values()
        knows = sorted(job.definition for job in jobs)
        unable = sorted(job.definition for job in jobs if not self._tags.issuperset(job.keys.run_on))
        name, catalog = f"{digest(knows)}-{digest(unable)[:8]}", Catalog(frozenset(knows), frozenset(unable))
        await self._store.leases.put_catalog(name, catalog, self._clock.date() + _CATALOG_LIFE)
        self._catalog = name

    async def _publish(self, config: Config) -> bool:
        """False if there is more to do."""
        jobs = config.jobs
        stored, now = await self._store.jobs.definitions(list(jobs)), self._clock.now()
        new = [
            lock_transitions.create(_definition(job), now) for job in jobs.values() if job.name not in stored
        ]
        if not await self._store.jobs.create(new):
            return False  # Another node created some of them first, perhaps with another definition.
        if disputed := [name for name, definition in stored.items() if definition != jobs[name].definition]:
            return await self._settle(config, disputed)
        self._patient_until = None
        return True

    async def _settle(self, config: Config, disputed: list[str]) -> bool:
        store = self._store
        # Locks first, so that the node which wrote a definition is among the members.
        async with store.in_order() as session:
            locks = await store.jobs.read(disputed, session)
            members = await store.leases.members(await store.leases.all(session), session=session)
        ours = [(job, lock) for lock in locks if (job := config.jobs[lock.job]).definition != lock.definition]
        unseen = [(job, lock) for job, lock in ours if agreement.is_unseen(job.definition, lock)]
        winning = [(job, lock) for job, lock in ours if agreement.takes_over(job.definition, lock, members)]
        if self._others_may_be_returning(bool(winning)):
            winning = [
                (job, lock) for job, lock in winning if not agreement.is_rollback(job.definition, lock)
            ]
        now = self._clock.now()
        moves = [lock_transitions.adopt(lock, _definition(job), now) for job, lock in unseen + winning]
        if adopted := await store.jobs.adopt(moves):
            message = f"this node's definition now holds for {counted(adopted, 'job')}"
            self._log.say("defined", message, count=adopted)
            self._events.tell(Event.DEFINITIONS_ADOPTED)
        return adopted == len(moves)

    def _others_may_be_returning(self, would_take_over: bool) -> bool:
        """An outage ends every lease. The first node back must not take that for the end of a rollout."""
        if not would_take_over:
            self._patient_until = None
            return False
        if self._patient_until is None:
            patience = min(self._config().cluster.lease, _LONGEST_PATIENCE)
            self._patient_until = self._tenure().troubled_at + patience
        if (left := self._patient_until - time.monotonic()) > 0:
            self.routine.again(left)
        return left > 0


def _definition(job: Job) -> Definition:
    return Definition(job.name, job.definition, job.keys.description, job.spec)
