"""This node's place among the nodes that could take a piece of work."""

from collections.abc import Hashable

from cronce.config.job import Job
from cronce.membership import takes_work
from cronce.node.routines import Signal
from cronce.node.state import NodeState
from cronce.schedule import turns
from cronce.store.connection import Doc

LAST = 1_000_000
# A node that has missed this much of its lease keeps its locks, but nobody waits for its turn.
_SILENT_FOR = 0.35
_WITHOUT_DOORBELL = 0.6


class Order:
    """Made for one round of decisions, since it remembers who was alive."""

    def __init__(self, node: NodeState) -> None:
        self._node = node
        heard_since = node.clock.now() - max(node.config.cluster.lease * _SILENT_FOR, 2)
        self._peers = [
            (lease["_id"], node.members.catalog(lease))
            for lease in node.members.live
            if lease["_id"] == node.lease
            or (lease["ready"] and takes_work(lease) and lease["renewed_at"].timestamp() > heard_since)
        ]
        alike = all(catalog is self._peers[0][1] for _, catalog in self._peers)
        self._for_all = self._place([lease for lease, _ in self._peers]) if alike else None

    def place(self, job: Job) -> tuple[int, int]:
        """Our position, and the number of nodes."""
        return self._for_all or self._place(
            [
                lease
                for lease, catalog in self._peers
                if job.definition in catalog.knows and job.definition not in catalog.unable
            ]
        )

    def rank_for_chores(self) -> int:
        """For work that any node can do, whichever jobs it has."""
        return self._place([lease for lease, _ in self._peers])[0]

    def rank(self, job: Job, version: int) -> int:
        return turns.rank(job.name, version, *self.place(job))

    def _place(self, leases: list[str]) -> tuple[int, int]:
        return (leases.index(self._node.lease), len(leases)) if self._node.lease in leases else (0, 1)


def patience(node: NodeState) -> float:
    """How long the node whose turn it is may need to hear of a task and claim it."""
    return max(node.turn_step(), 0 if node.hears_doorbell else _WITHOUT_DOORBELL)


class Waits:
    """Taking turns at locks for which there is no slot to count from: each node counts from first sight."""

    def __init__(self, node: NodeState, signal: Signal) -> None:
        self._node, self._signal = node, signal
        self._before: dict[Hashable, float] = {}
        self._seen: dict[Hashable, float] = {}

    def new_round(self) -> None:
        self._before, self._seen = self._seen, {}

    def our_turn(self, job: Job, lock: Doc, pinned_to: str | None) -> bool:
        node = self._node
        if pinned_to and any(lease["name"] == pinned_to for lease in node.members.able(job.definition)):
            return pinned_to == node.name
        key, now = (job.name, lock.get("token")), node.clock.now()
        self._seen[key] = self._before.get(key, now)
        wait = turns.wait(Order(node).rank(job, lock["version"]), step=patience(node))
        if (left := self._seen[key] + wait - now) > 0:
            self._signal.wake(left)
        return left <= 0
