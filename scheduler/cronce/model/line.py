"""The runs that wait with no owner: which goes next, and which gives way."""

from collections.abc import Collection, Iterable
from datetime import datetime

from cronce.model.lease import Members
from cronce.model.lock import WaitingLock
from cronce.model.lock_transitions import ClaimWaiting, GiveWay, Regain, claim_waiting


def first_in_line(
    locks: Iterable[WaitingLock], held: Collection[str], members: Members, now: datetime
) -> list[ClaimWaiting | Regain]:
    """The waiting runs that may start, longest waiting first. `held` are the shared locks that are taken."""
    taken, moves = set(held), []
    for lock in sorted(locks, key=lambda lock: (lock.ready_at, lock.job)):
        if (move := _next_move(lock, now)) and lock.spec.lock not in taken:
            can_go_on = _can_go_on(lock, members)
            if lock.spec.lock and can_go_on:
                taken.add(lock.spec.lock)  # It is first in line, whichever node starts it.
            if can_go_on or isinstance(move, ClaimWaiting):
                moves.append(move)
    return moves


def in_the_way(locks: Collection[WaitingLock], members: Members, now: datetime) -> list[GiveWay]:
    """The fan-outs that cannot go on, and hold a shared lock for which another run waits."""
    wanted = {lock.spec.lock for lock in locks if _next_move(lock, now) and _can_go_on(lock, members)}
    holders = (lock for lock in locks if lock.holds and lock.holds in wanted and not lock.gave_way)
    return [GiveWay(lock) for lock in holders if not lock.claim.cancel and not _can_go_on(lock, members)]


def _next_move(lock: WaitingLock, now: datetime) -> ClaimWaiting | Regain | None:
    if lock.gave_way:
        return None if lock.holds or lock.paused or lock.claim.cancel else Regain(lock)
    return claim_waiting(lock, now)


def _can_go_on(lock: WaitingLock, members: Members) -> bool:
    return lock.spec.enabled and not lock.paused and bool(members.able(lock.definition))
