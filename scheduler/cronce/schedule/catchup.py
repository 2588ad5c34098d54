"""What to do about the oldest slots that a job owes: run one, pass over some, or wait."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cronce.schedule.slots import Schedule, Span

OVERDUE_AFTER = 60.0
NEVER = -math.inf

PAUSED = "the job was paused"
OVERLAP = "the previous run had not ended"
GUARD = "inside the drift guard"
TOO_LATE = "no node could start it in time"
RESCHEDULED = "the schedule changed before it could start"


@dataclass(frozen=True, slots=True)
class SlotRules:
    schedule: Schedule
    delay: float = 0.0
    overlap: str = "skip"
    catchup: str = "latest"
    catchup_window: float = 3600.0


class LockState(NamedTuple):
    next_slot: int
    busy: bool = False
    behind: bool = False
    """The latest run was working through a backlog, behind which new slots queue."""
    locked_at: float = NEVER
    ended_at: float = NEVER
    guard_until: float = NEVER
    paused: bool = False
    paused_at: float = NEVER
    resumed_at: float = NEVER
    slots_wait: bool = False
    """The latest run was a task's, and the slots that are owed wait for it, even if they came before it."""


class Run(NamedTuple):
    slot: int
    behind: bool = False


class Pass(NamedTuple):
    span: Span
    state: str
    reason: str


class Replace:
    """Stop the run in progress, to make way."""


def owed(schedule: Schedule, next_slot: int, until: float) -> Span:
    """`next_slot` and the slots after it, up to an instant."""
    more = schedule.span(next_slot, until)
    return Span(next_slot, more.last, more.size + 1) if more else Span(next_slot, next_slot, 1)


def decide(rules: SlotRules, lock: LockState, now: float) -> Run | Pass | Replace | None:
    """One step. After a `Pass`, ask again with the cursor moved."""
    first = lock.next_slot
    arrived = first + rules.delay
    if arrived > now:
        return None

    def before(instant: float) -> Span:
        return owed(rules.schedule, first, min(now - rules.delay, math.ceil(instant - rules.delay) - 1))

    def but_newest(span: Span) -> Span:
        return owed(rules.schedule, first, span.last - 1)

    due = before(now + 1)
    if lock.paused:
        return Pass(due, "skipped", PAUSED)
    if lock.paused_at <= arrived < lock.resumed_at:
        return Pass(before(lock.resumed_at), "skipped", PAUSED)

    waiting_since = arrived
    if _is_overlapped(rules, lock):
        overlapped = due if lock.busy else before(lock.ended_at)
        if rules.overlap == "skip":
            return Pass(overlapped, "skipped", OVERLAP)
        if overlapped.size > 1:
            return Pass(but_newest(overlapped), "skipped", OVERLAP)
        if lock.busy and rules.overlap == "replace":
            return Replace()
        waiting_since = max(lock.ended_at, lock.guard_until)
    if lock.busy:
        return None
    if now < lock.guard_until or arrived < lock.guard_until:
        if not lock.behind and lock.ended_at <= arrived:
            return Pass(before(lock.guard_until), "skipped", GUARD)
        if now < lock.guard_until:
            return None

    age = now - waiting_since
    if due.size == 1 and age <= OVERDUE_AFTER:
        # One that a backlog made late is part of it, or its run could cost the next slot.
        queued = lock.behind and arrived < max(lock.ended_at, lock.guard_until)
        return Run(first, behind=queued and rules.catchup == "all")
    if rules.catchup == "all":
        if age <= rules.catchup_window:
            return Run(first, behind=True)
        too_old = before(now - rules.catchup_window)
        # The newest may not be overdue, however short the window, so it gets a decision of its own.
        return Pass(but_newest(due) if too_old.size == due.size > 1 else too_old, "missed", TOO_LATE)
    if due.size > 1:
        if waiting_since > arrived:
            return Pass(Span(first, first, 1), "skipped", OVERLAP)
        return Pass(but_newest(due), "missed", TOO_LATE)
    if rules.catchup == "latest" and age <= rules.catchup_window:
        return Run(first)
    return Pass(due, "missed", TOO_LATE)


def _is_overlapped(rules: SlotRules, lock: LockState) -> bool:
    if rules.overlap == "allow":  # Its runs hold the lock only for a moment, which the slot waits out.
        return False
    arrived = lock.next_slot + rules.delay
    came_meanwhile = lock.locked_at <= arrived or (lock.slots_wait and rules.overlap != "skip")
    return not lock.behind and came_meanwhile and (lock.busy or arrived < lock.ended_at)


def waits_for_a_task(rules: SlotRules, lock: LockState, now: float) -> bool:
    """Whether the next slot follows `overlap` if a task takes the lock now. An overdue one is caught up."""
    late = now - lock.next_slot - rules.delay
    on_time = late < on_time_for(lock.next_slot, rules.schedule.next_after(lock.next_slot))
    return rules.overlap != "skip" and (on_time or _is_overlapped(rules, lock))


def goes_before_tasks(rules: SlotRules, lock: LockState, now: float) -> bool:
    """A slot that was kept waits for one task at most, and a task for one slot. `replace` waits for none."""
    its_turn = rules.overlap == "replace" or lock.slots_wait
    return its_turn and waits_for_a_task(rules, lock, now) and decide(rules, lock, now) is not None


def on_time_for(slot: float, following: float | None) -> float:
    """How long after its arrival `decide` still runs a slot, whatever `catchup` says."""
    return OVERDUE_AFTER if following is None else min(following - slot, OVERDUE_AFTER)


def reschedule(
    old: Schedule, new: Schedule, next_slot: int | None, now: float
) -> tuple[Span | None, int | None]:
    """The slots that a change of schedule leaves behind, and the next slot after it."""
    if next_slot is None or next_slot > now:
        return None, new.next_after(now)
    due = owed(old, next_slot, now)
    following = new.next_after(due.last)
    if now - due.last <= OVERDUE_AFTER and following is not None and following > now:
        # The newest is still on time. Keeping it makes a rollout leave no gap.
        return owed(old, next_slot, due.last - 1) if due.size > 1 else None, due.last
    return due, new.next_after(now)
