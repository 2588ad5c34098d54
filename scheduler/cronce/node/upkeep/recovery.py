"""One rule: whatever is held by a lease whose document is gone is recovered."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from cronce.config.job import Config
from cronce.model.claim import Ended
from cronce.model.lease import Lease, Tenure
from cronce.model.run import Ending, RunState
from cronce.node.completion.completer import Completer
from cronce.node.completion.passed import OwedHistory
from cronce.node.events import Event, Events
from cronce.node.intake.reservations import reopen_unstarted
from cronce.node.intake.turns import Turns
from cronce.node.log import Log
from cronce.node.routines import Routine
from cronce.node.session.clock import Clock
from cronce.node.session.roster import Roster
from cronce.schedule.turns import wait
from cronce.store.database import Store

_GRACE = 2.0


class Recovery:
    def __init__(
        self,
        store: Store,
        roster: Roster,
        completer: Completer,
        owed: OwedHistory,
        turns: Turns,
        clock: Clock,
        events: Events,
        log: Log,
        *,
        config: Callable[[], Config],
        tenure: Callable[[], Tenure],
        quiet: Callable[[], Awaitable[None]],
        every: Callable[[], float],
    ) -> None:
        self._store, self._roster, self._completer, self._owed = store, roster, completer, owed
        self._turns, self._clock, self._events, self._log = turns, clock, events, log
        self._config, self._tenure, self._quiet = config, tenure, quiet
        self._gone_since: dict[str, float] = {}
        self.routine = Routine("recovery", self._check, every, rest=0.1)
        events.on(Event.JOINED, do=self.routine.again)
        events.on(Event.HEARD_OF_CLUSTER_CHANGE, do=partial(self.routine.again, 0.05))

    async def _check(self) -> None:
        store = self._store
        if self._tenure().lease is None:
            return
        await self._quiet()
        # Holders first, or a node that joins between the two reads would look dead.
        async with store.in_order() as session:
            holders = {*await store.locks.holders(session), *await store.tasks.holders(session)}
            leases = await self._roster.refresh(session)
        # After an outage, owners get a moment to store how their runs really ended.
        if time.monotonic() - self._tenure().troubled_at < min(_GRACE, self._config().cluster.lease / 2):
            return self.routine.again(0.5)
        now = self._clock.now()
        await self._end_expired(leases, now)
        gone, rank = holders - {lease.id for lease in leases}, self._turns.order().rank_for_chores()
        self._gone_since = {lease: self._gone_since.get(lease, now) for lease in gone}
        if gone:
            if (left := min(self._gone_since.values()) + wait(rank, step=2 * self._turns.step()) - now) > 0:
                self.routine.again(left)
            elif await recover(store, self._completer, list(gone), self._clock, self._events):
                self.routine.again()  # There may be more.
        if rank == 0:
            await self._owed.copy()

    async def _end_expired(self, leases: list[Lease], now: float) -> None:
        """The TTL index would too, but MongoDB sweeps only once a minute."""
        for lease in leases:
            if not lease.expired:
                self.routine.again(max(lease.expires_at.timestamp() - now, 0.05))
            elif await self._store.leases.end_if_expired(lease.id):
                self._log.warn("lease_expired", f"the lease of {lease.name} has expired", peer=lease.name)
                self.routine.again()


async def recover(store: Store, completer: Completer, gone: list[str], clock: Clock, events: Events) -> bool:
    """Writes off some of what these leases held. False if they held nothing."""
    locks = await store.locks.held_by(gone)
    claims = await reopen_unstarted(store, locks, clock.date(), events) + await store.tasks.held_by(gone)
    now = clock.date()
    if lost := [Ended(c, Ending(RunState.LOST, now, f"{c.node} died or lost its lease")) for c in claims]:
        await completer.complete(lost)
    return bool(locks or claims)
