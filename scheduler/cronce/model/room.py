"""How much of a node its queues may have: the places that they leave to other work, and claiming ahead."""

import math
from collections.abc import Collection
from typing import NamedTuple

from cronce.model.claim import Attempt
from cronce.model.retries import next_attempt
from cronce.model.run import Kind, RunState
from cronce.model.spec import Spec

BRIEF = 0.25
"""Seconds. Beside a longer call, a small claim costs little."""
SUPPLY_FOR = 0.75
_A_MESSAGE = Attempt(Kind.MESSAGE)


class Tenants(NamedTuple):
    """The jobs for which a queue leaves places."""

    unprompted: int
    """Those with a schedule or a parent."""
    others: int
    """The rest, without the queue's own job."""


class Use(NamedTuple):
    """Of a node's places."""

    free: int
    unprompted_runs: int = 0
    task_calls: int = 0
    """For the messages and items of all jobs."""
    its_calls: int = 0


def room_for_queue(limit: int, tenants: Tenants, use: Use) -> int:
    """A message cannot be asked to give its place back, so some are kept from it in the first place.

    Up to a quarter are for slots and followers, and up to an eighth for triggers and the other queues.
    A queue's first call may dip into those, or it could wait for as long as other jobs run.
    """
    for_slots = max(0, min(tenants.unprompted - use.unprompted_runs, math.ceil(limit / 4), limit - 1))
    for_others = min(tenants.others, limit // 8)
    left_by_first_call = math.ceil(for_slots / 2) if use.task_calls else 0
    first_call = not use.its_calls and use.free > left_by_first_call
    return max(use.free - for_slots - for_others, int(first_call))


def even_share(places: int, demands: Collection[int]) -> int:
    """What each queue may have, when those that can use less leave the rest to the others."""
    for served, demand in enumerate(sorted(demands)):
        if demand >= (share := math.ceil(places / (len(demands) - served))):
            return max(share, 1)
        places -= demand
    return places + max(demands, default=0)


def may_wait_claimed(spec: Spec, attempt: Attempt = _A_MESSAGE) -> bool:
    """If its node died, a task would be lost without having started. That must not be the end of it."""
    return next_attempt(spec, attempt, RunState.LOST) is not None


class Briskness(NamedTuple):
    """How fast calls have been ending on one node."""

    calls: float = 0.0
    at: float = 0.0

    def after(self, count: int, now: float) -> "Briskness":
        return Briskness(self.expected(now) + count, now)

    def expected(self, now: float) -> float:
        """About so many will end within `SUPPLY_FOR` seconds."""
        return self.calls * math.exp((self.at - now) / SUPPLY_FOR)
