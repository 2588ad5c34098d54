"""The places that are open to a queue just now."""

from collections.abc import Callable, Sequence
from typing import Protocol

from cronce.config.job import Config
from cronce.model.room import Tenants, room_for_queue
from cronce.node.capacity import Capacity, Places
from cronce.node.execution.runner import Runner
from cronce.node.session.admission import Admission


class Starving(Protocol):
    def is_starved(self) -> bool:
        """It has something to start, and there was no room."""


class QueueRoom:
    def __init__(
        self,
        capacity: Capacity,
        runner: Runner,
        admission: Admission,
        config: Callable[[], Config],
        gives_way_to: Sequence[Starving],
    ) -> None:
        self._capacity, self._runner, self._admission = capacity, runner, admission
        self._config, self._gives_way_to = config, gives_way_to
        self._queues = 0
        self._counted: tuple[Config, Tenants] | None = None

    def share_among(self, queues: int) -> None:
        self._queues = queues

    def is_open(self) -> bool:
        return self._capacity.room > 0 and not any(part.is_starved() for part in self._gives_way_to)

    def open_to(self, job: str) -> int:
        if not self.is_open():
            return 0
        limit, runner = self._config().cluster.max_running_per_node, self._runner
        return room_for_queue(
            limit, self._capacity.room, self._tenants(), runner.lock_runs, runner.calls_of(job)
        )

    def short_of_its_share(self, job: str) -> int:
        """Of an even split of all the places among the busy queues."""
        share = -(-self._config().cluster.max_running_per_node // max(self._queues, 1))
        return max(0, share - self._runner.calls_of(job))

    def take(self, count: int) -> Places:
        return self._capacity.take(count)

    def _tenants(self) -> Tenants:
        config = self._config()
        if not self._counted or self._counted[0] is not config:
            jobs = [job for job in config.jobs.values() if self._admission.can_run(job)]
            on_locks = sum(job.is_scheduled or bool(job.keys.after) for job in jobs)
            self._counted = config, Tenants(on_locks, len(jobs) - on_locks)
        return self._counted[1]
