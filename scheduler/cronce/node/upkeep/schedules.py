"""Moving on applications' schedules that are held: by a node that died, by a change, or for a last run."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from operator import attrgetter

from cronce.model.portions import first_portion
from cronce.model.sighting import Sighting, sight
from cronce.node.completion.settler import Settler
from cronce.node.events import Event, Events
from cronce.node.intake.turns import Turns
from cronce.node.portioner import Portioner
from cronce.node.routines import Routine
from cronce.node.session.clock import Clock
from cronce.node.session.doorbell import LONGEST_POLL
from cronce.reading import MIB
from cronce.schedule.turns import wait
from cronce.store.database import Store
from cronce.text import utc

_AT_ONCE = 500
_RECORD_CANCELLED_EVERY = 30.0


class HeldSchedules:
    def __init__(
        self,
        store: Store,
        settler: Settler,
        turns: Turns,
        clock: Clock,
        events: Events,
        *,
        joined: Callable[[], bool],
        expiry: Callable[[], datetime],
        quiet: Callable[[], Awaitable[None]],
        every: Callable[[], float],
    ) -> None:
        self._store, self._settler, self._turns, self._clock = store, settler, turns, clock
        self._events, self._joined, self._expiry, self._quiet = events, joined, expiry, quiet
        self._sighted: Sighting | None = None
        self._portion = Portioner(MIB)
        self._settling = Routine("held schedules", self._settle_some, every, rest=0.02)
        self.routines = (
            self._settling,
            Routine("cancelled firings", self._record_cancelled, _RECORD_CANCELLED_EVERY),
        )
        events.on(Event.HEARD_OF_SCHEDULES, Event.MEMBERS_CHANGED, Event.JOINED, do=self._settling.again)

    async def _settle_some(self) -> None:
        if not self._joined():
            return
        await self._quiet()
        schedules, now = self._store.app_schedules, self._clock.now()
        if not (heads := await schedules.to_check(utc(now + LONGEST_POLL), _AT_ONCE)):
            return
        self._sighted = sight(self._sighted, heads[0], heads[0].at.timestamp(), now)
        rank = self._turns.order().rank_for_chores()
        if (left := self._sighted.since + wait(rank, _AT_ONCE, self._turns.patience()) - now) > 0:
            return self._settling.again(left)
        due = (head for head in heads if head.at.timestamp() <= now)
        some = first_portion(due, attrgetter("weight"), self._portion.size)
        try:
            with self._portion.sending(sum(head.weight for head in some)):
                found = await schedules.read([head.id for head in some])
                await self._settler.settle(await self._settler.sound(found))
        finally:
            self._events.tell(Event.SCHEDULES_MOVED)

    async def _record_cancelled(self) -> None:
        """Whoever cancels them does this too, but may die first."""
        while self._joined() and await self._store.firings.record_cancelled(
            self._clock.date(), self._expiry()
        ):
            pass
