"""The runs that wait with no owner: which goes next, which gives way, and which has waited too long."""

from collections.abc import Collection, Iterable
from datetime import datetime

from cronce.model.lease import Members
from cronce.model.lock import WaitingLock, WaitsFor
from cronce.model.lock_transitions import ClaimWaiting, GiveWay, Regain, claim_waiting
from cronce.model.run import Kind
from cronce.schedule.catchup import SlotRules, is_past_running


def first_in_line(
    locks: Iterable[WaitingLock], held: Collection[str], members: Members, now: datetime
) -> list[ClaimWaiting | Regain]:
    """The waiting runs that may start, longest waiting first. `held` are the shared locks that are taken."""
    taken, moves = set(held), []
    for lock in sorted(locks, key=lambda lock: (lock.ready_at, lock.job)):
        if (move := _next_move(lock, now)) and lock.spec.lock not in taken:
            if lock.spec.lock and _can_go_on(lock, members):
                taken.add(lock.spec.lock)  # It is first in line, whichever node starts it.
            moves.append(move)
    return moves


def in_the_way(locks: Collection[WaitingLock], members: Members, now: datetime) -> list[GiveWay]:
    """The fan-outs that cannot go on, and hold a shared lock for which another run waits."""
    wanted = {lock.spec.lock for lock in locks if _next_move(lock, now) and _can_go_on(lock, members)}
    holders = (lock for lock in locks if lock.holds and lock.holds in wanted and not lock.gave_way)
    return [GiveWay(lock) for lock in holders if not lock.claim.cancel and not _can_go_on(lock, members)]


def has_missed_its_time(lock: WaitingLock, rules: SlotRules, now: datetime) -> bool:
    """A slot that was only ever handed back is no better off than one that no node could claim."""
    attempt = lock.claim.attempt
    handed_back = lock.waits_for is WaitsFor.RETRY and not attempt.failures and not attempt.losses
    if not handed_back or attempt.kind is not Kind.SLOT or lock.paused or lock.locked_at is None:
        return False
    return is_past_running(rules, lock.claim.slot.timestamp(), lock.locked_at.timestamp(), now.timestamp())


def _next_move(lock: WaitingLock, now: datetime) -> ClaimWaiting | Regain | None:
    if lock.gave_way:
        return None if lock.holds or lock.paused or lock.claim.cancel else Regain(lock)
    return claim_waiting(lock, now)


def _can_go_on(lock: WaitingLock, members: Members) -> bool:
    return lock.spec.enabled and not lock.paused and bool(members.able(lock.definition))
