"""What the parts of a node share."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime

from cronce.config.job import Config, Job
from cronce.membership import Membership
from cronce.node.clock import Clock
from cronce.node.log import Log
from cronce.node.routines import Routines, Signal
from cronce.store.claims import Claim, Holder, new_token
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.text import utc


class Signals:
    def __init__(self) -> None:
        self.heartbeat, self.recovery, self.audit, self.definitions = Signal(), Signal(), Signal(), Signal()
        self.sweep, self.room, self.waiting, self.queue = Signal(), Signal(), Signal(), Signal()
        self.alerts, self.reload, self.timer = Signal(), Signal(), Signal()


class NodeState:
    def __init__(self, name: str, tags: Iterable[str], config: Config, store: Store) -> None:
        self.name, self.tags, self.config, self.store = name, frozenset(tags), config, store
        self.log = Log(name)
        self.routines = Routines(self.log)
        self.signals = Signals()
        self.clock = Clock()
        self.members = Membership()
        self.observers: list[Callable[[Claim, Doc], None]] = []
        """Told of each attempt that ends here."""

        self.lease: str | None = None
        self.deadline = 0.0
        self.renewed_at: float | None = None
        self.troubled_at = -1e9
        """When a renewal last failed. All three times are on the monotonic clock."""
        self.catalog: str | None = None
        self.published_catalog: str | None = None
        """The catalog that the lease is known to name."""
        self.config_error: str | None = None
        self.ready = self.draining = self.stopping = False
        self.hears_doorbell = False
        self.running = 0
        """Calls under way, and places set aside for claims under way."""
        self._rings = 0

    @property
    def connected(self) -> bool:
        return self.lease is not None and time.monotonic() < self.deadline

    @property
    def takes_work(self) -> bool:
        return self.ready and self.connected and not self.draining and not self.stopping

    @property
    def room(self) -> int:
        return max(0, self.config.cluster.max_running_per_node - self.running)

    def free(self, places: int) -> None:
        if places:
            self.running -= places
            self.signals.room.wake()

    def can_run(self, job: Job) -> bool:
        return job.keys.enabled and self.tags.issuperset(job.keys.run_on)

    def runnable(self, lock: Doc) -> Job | None:
        """The lock's job, if this node has the winning definition and would start it."""
        job = self.config.jobs.get(lock["_id"])
        return (
            job
            if job and job.definition == lock["definition"] and self.takes_work and self.can_run(job)
            else None
        )

    def holder(self) -> Holder:
        return Holder(self.lease or "none", self.name, new_token())

    def expiry(self) -> datetime:
        """Of history that is written now."""
        return utc(self.clock.now() + self.config.cluster.history)

    def ring(self) -> None:
        """Tell every node that there may be work. Rings that pile up become one."""
        self.signals.waiting.wake()
        self.signals.queue.wake()
        self._rings += 1
        if self._rings == 1:
            self.routines.spawn(self._ring())

    async def _ring(self) -> None:
        while asked := self._rings:
            await self.store.doorbell.ring()
            self._rings -= asked
