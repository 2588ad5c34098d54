"""Giving each ordered group a head, once a task has joined it or its last head has ended."""

from collections.abc import Awaitable, Callable

from cronce.model.task_transitions import Promote
from cronce.node.completion.completer import Completed
from cronce.node.events import Event, Events
from cronce.node.routines import Routine
from cronce.node.session.clock import Clock
from cronce.store.groups import Groups


class Promoter:
    def __init__(
        self,
        groups: Groups,
        clock: Clock,
        events: Events,
        *,
        joined: Callable[[], bool],
        quiet: Callable[[], Awaitable[None]],
        every: Callable[[], float],
    ) -> None:
        self._groups, self._clock, self._events = groups, clock, events
        self._joined, self._quiet = joined, quiet
        self.routine = Routine("groups", self._promote, every, rest=0.01)
        events.on(Event.HEARD_OF_UNBLOCKED_WORK, Event.MEMBERS_CHANGED, do=self.routine.again)

    def completed(self, done: Completed) -> None:
        if any(each.task and each.claim.attempt.inputs.group is not None for each in done.conclusions):
            self.routine.again()

    async def _promote(self) -> None:
        if not self._joined():
            return
        await self._quiet()
        if await self._groups.promote(Promote(self._clock.date())):
            self._events.tell(Event.TASKS_MADE_READY)
            self.routine.again()  # There may be more.
