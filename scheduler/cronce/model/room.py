"""How much of a node its queues may have: the places that they leave to other work, and claiming ahead."""

import math
from typing import NamedTuple

from cronce.model.claim import Attempt
from cronce.model.retries import next_attempt
from cronce.model.run import Kind, RunState
from cronce.model.spec import Spec

BRIEF = 0.25
"""Seconds. Beside a longer call, a small claim costs little."""
SUPPLY_FOR = 0.75


class Tenants(NamedTuple):
    """The jobs that a node could run."""

    on_locks: int
    """Those with a schedule or a parent."""
    others: int


def room_for_queue(limit: int, room: int, tenants: Tenants, lock_runs: int, its_calls: int) -> int:
    """A message cannot be asked to give its place back, so some are kept from it in the first place.

    Up to a quarter are for runs under a lock, and up to an eighth for triggers and the other queues.
    """
    for_locks = max(0, min(tenants.on_locks - lock_runs, math.ceil(limit / 4), limit - 1))
    for_others = max(0, min(tenants.others - 1, limit // 8))
    first_call = not its_calls and room > math.ceil(for_locks / 2)
    return max(room - for_locks - for_others, int(first_call))


def may_wait_claimed(spec: Spec) -> bool:
    """If its node died, a task would be lost without having started. That must not be the end of it."""
    return next_attempt(spec, Attempt(Kind.MESSAGE), RunState.LOST) is not None


class Briskness(NamedTuple):
    """How fast calls have been ending on one node."""

    calls: float = 0.0
    at: float = 0.0

    def after(self, count: int, now: float) -> "Briskness":
        return Briskness(self.expected(now) + count, now)

    def expected(self, now: float) -> float:
        """About so many will end within `SUPPLY_FOR` seconds."""
        return self.calls * math.exp((self.at - now) / SUPPLY_FOR)
