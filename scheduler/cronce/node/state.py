"""What the parts of a node share."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime

from cronce.config.job import Config, Job
from cronce.membership import Membership
from cronce.node.clock import Clock
from cronce.node.log import Log
from cronce.node.routines import Routines, Signal
from cronce.schedule.turns import Pace
from cronce.store.claims import Claim, Holder, new_token
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.store.doorbell import News
from cronce.text import utc

LONGEST_POLL = 5.0


class Signals:
    def __init__(self) -> None:
        self.heartbeat, self.recovery, self.audit, self.definitions = Signal(), Signal(), Signal(), Signal()
        self.sweep, self.room, self.waiting, self.queue = Signal(), Signal(), Signal(), Signal()
        self.alerts, self.reload, self.timer, self.strays = Signal(), Signal(), Signal(), Signal()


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
        self.awaited: set[str] = set()
        """Jobs for whose lock a task was last seen to wait."""
        self.pace = Pace()
        self._untold, self._ringing = News(0), False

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

    def turn_step(self) -> float:
        return self.pace.step(time.monotonic())

    def poll_interval(self) -> float:
        """With a doorbell, polling is only the safety net."""
        return min(max(self.config.cluster.lease / 10, 1), LONGEST_POLL) if self.hears_doorbell else 1

    def hear(self, news: News) -> None:
        if News.QUEUES in news:
            self.signals.queue.wake()
        if News.WAITING in news:
            self.signals.waiting.wake()
        if News.CONTROL in news:
            self.signals.audit.wake()
            self.signals.sweep.wake()
            self.signals.recovery.wake(0.05)

    def ring(self, news: News = News.ANY) -> None:
        """Tell every node. Rings that pile up become one."""
        self.hear(news)
        self._untold |= news
        if self._untold and not self._ringing:
            self._ringing = True
            self.routines.spawn(self._ring())

    async def _ring(self) -> None:
        try:
            while news := self._untold:
                self._untold = News(0)
                await self.store.doorbell.ring(news)
        finally:
            self._ringing = False
