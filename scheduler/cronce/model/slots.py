"""The one decision about the slots that a job owes, whether the timer asks or the catch-up.

schedule/catchup.py says what should become of them. This adds whether that falls to this node, and when.
"""

import math
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from cronce.model.lock import LockHead, Status
from cronce.schedule import catchup
from cronce.schedule.catchup import NEVER, LockState, Pass, Replace, Run, SlotRules
from cronce.schedule.turns import LAST


class Standpoint(NamedTuple):
    """How a node that has the winning definition stands to a job."""

    may_start: bool = True
    rank: int = 0
    """Its place in the order of turns, if it may start the job."""
    runs_it: bool = False
    """This node's lease holds the lock, and the run is still going."""
    replaces_for_owner: bool = False
    """The owner has another definition, so it leaves the slots alone and would never replace its run."""
    is_writing: bool = False
    """It is moving the cursor already. A second write would only contend with the first."""


class Hold(Enum):
    NOT_DUE = auto()
    UNDECIDED = auto()
    """A slot is owed, and nothing can be done about it yet."""
    FOR_OTHERS = auto()
    """A slot should run, which this node cannot do."""


@dataclass(frozen=True, slots=True)
class AwaitTurn:
    rank: int


Decision = Run | Pass | Replace | AwaitTurn | Hold


def decide_slot(
    lock: LockHead, rules: SlotRules, we: Standpoint, now: float, waited_for: float = NEVER
) -> Decision:
    """For slots that arrived by `waited_for`, the nodes ahead of this one have had their turn."""
    owed = lock.next_slot.timestamp() if lock.next_slot else math.inf
    if (arrived := owed + rules.delay) > now:
        return Hold.NOT_DUE
    # Only the owner knows whether a run is still going, or has ended and awaits its release.
    if we.is_writing or (lock.status is Status.RUNNING and not we.runs_it and not we.replaces_for_owner):
        return Hold.UNDECIDED
    rank = we.rank if we.may_start else LAST
    others_first = rank > 0 and not we.runs_it and arrived > waited_for
    # The due slot of a free lock is always run or passed, so the nodes behind need not work out which.
    if others_first and we.may_start and lock.status is Status.IDLE and seconds(lock.guard_until) <= now:
        return AwaitTurn(rank)
    to_do = catchup.decide(rules, _state(lock, int(owed)), now)
    if to_do is None:
        return Hold.UNDECIDED
    if isinstance(to_do, Replace):
        return to_do
    if isinstance(to_do, Run) and not we.may_start:
        return Hold.FOR_OTHERS
    return AwaitTurn(rank) if others_first else to_do


def passes_from(
    lock: LockHead, rules: SlotRules, first: Pass, now: float, *, in_line: bool = False
) -> tuple[list[Pass], Run | None]:
    """All that can be passed over in one write, and the run to start right after it, if any.

    Deciding anew after the write would find another slot missed, for ever, if writes take longer than the
    interval. With `catchup: none` that is what was asked for, but a job `in_line` gets no second look.
    """
    passes = [first]
    while (next_slot := rules.schedule.next_after(passes[-1].span.last)) is not None:
        to_do = catchup.decide(rules, _state(lock, next_slot), now)
        if not isinstance(to_do, Pass):
            holds = in_line or rules.catchup != "none"
            return passes, to_do if isinstance(to_do, Run) and holds else None
        passes.append(to_do)
    return passes, None


def slot_goes_first(lock: LockHead, rules: SlotRules, now: float) -> bool:
    """Before a task that wants the lock too."""
    owed = lock.next_slot
    return owed is not None and catchup.goes_before_tasks(rules, _state(lock, int(owed.timestamp())), now)


def slots_would_wait(lock: LockHead, rules: SlotRules, now: float) -> bool:
    """For a task that takes the lock now."""
    owed = lock.next_slot
    return owed is not None and catchup.waits_for_a_task(rules, _state(lock, int(owed.timestamp())), now)


def _state(lock: LockHead, next_slot: int) -> LockState:
    return LockState(
        next_slot,
        lock.status is not Status.IDLE,
        lock.behind,
        seconds(lock.locked_at),
        seconds(lock.ended_at),
        seconds(lock.guard_until),
        lock.paused,
        seconds(lock.paused_at),
        seconds(lock.resumed_at),
        lock.slots_wait,
    )


def seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else NEVER
