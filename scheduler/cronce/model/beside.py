"""`overlap: allow`: the lock decides each slot and numbers each attempt, and the run itself is a task."""

from datetime import datetime

from cronce.model.lock import WaitingLock
from cronce.model.run import Kind, Passed, RunState, slot_work
from cronce.model.spec import MOST_SIDE_BY_SIDE, Spec
from cronce.model.task_transitions import Add, Dispatch

AT_THE_LIMIT = "as many earlier runs as `max_parallel` allows had not ended"


def limit_of(spec: Spec) -> int:
    return spec.max_parallel or MOST_SIDE_BY_SIDE


def is_skipped(lock: WaitingLock, open_runs: int, slots_waiting: int) -> bool:
    """With `catchup: all`, overdue slots wait their turn, and new ones queue behind those."""
    queues = lock.behind or (lock.spec.catches_up_all and 0 < slots_waiting < MOST_SIDE_BY_SIDE)
    return open_runs >= limit_of(lock.spec) and not queues


def slot_task(lock: WaitingLock, now: datetime, skipped_until: datetime | None) -> Add:
    """Its id is the slot's, so the first node to add it decides whether it runs."""
    slot = lock.claim.slot
    work = slot_work(lock.job, slot)
    return Add(
        work, lock.job, Kind.SLOT, now, slot=slot, work=work, turn=lock.version, skipped_until=skipped_until
    )


def skipped_slot(slot: datetime) -> Passed:
    return Passed(slot, slot, 1, RunState.SKIPPED, AT_THE_LIMIT)


def dispatch(lock: WaitingLock, task_id: str) -> Dispatch:
    return Dispatch(task_id, lock.claim.attempt.number - 1, lock.version)
