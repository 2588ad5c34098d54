"""Who goes next: among the nodes that could take a piece of work, and among the runs in line for a lock."""

from collections.abc import Collection, Iterable
from datetime import datetime

from cronce.model.condition import is_silent
from cronce.model.lease import Members
from cronce.model.lock import LockHead, WaitingLock
from cronce.model.lock_transitions import ClaimWaiting, claim_waiting
from cronce.schedule import turns

# What a node knows of the others can be a poll old, which is no silence of theirs.
_LEAST_SILENCE = 2.0


class Order:
    """One node's place among those that are well at one moment."""

    def __init__(self, members: Members, lease: str | None, now: datetime) -> None:
        self._lease = lease
        self._peers = [
            (peer.id, members.catalog(peer))
            for peer in members.live
            if peer.id == lease
            or (peer.report.ready and not peer.is_leaving and not is_silent(peer, now, _LEAST_SILENCE))
        ]
        self._among_all = self._place([peer for peer, _ in self._peers])
        self._alike = all(catalog is self._peers[0][1] for _, catalog in self._peers)

    def place(self, definition: str) -> tuple[int, int]:
        """Our position, and the number of nodes."""
        if self._alike:
            return self._among_all
        return self._place([peer for peer, catalog in self._peers if catalog.can_run(definition)])

    def rank(self, lock: LockHead) -> int:
        return turns.rank(lock.job, lock.version, *self.place(lock.definition))

    def rank_for_chores(self) -> int:
        """For work that any node can do, whichever jobs it has."""
        return self._among_all[0]

    def _place(self, leases: list[str]) -> tuple[int, int]:
        return (leases.index(self._lease), len(leases)) if self._lease in leases else (0, 1)


def first_in_line(
    locks: Iterable[WaitingLock], held: Collection[str], members: Members, now: datetime
) -> list[ClaimWaiting]:
    """The waiting runs that may start, longest waiting first. `held` are the shared locks that are taken."""
    taken, claims = set(held), []
    for lock in sorted(locks, key=lambda lock: (lock.ready_at, lock.job)):
        if (claim := claim_waiting(lock, now)) and lock.spec.lock not in taken:
            if lock.spec.lock and members.able(lock.definition):
                taken.add(lock.spec.lock)  # It is first in line, whichever node starts it.
            claims.append(claim)
    return claims
