"""Passes on to every node the events that concern them all. It is only a hint: nodes poll too."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from cronce.config.job import Config
from cronce.model.room import Briskness
from cronce.node.events import Event, Events
from cronce.node.pulse import Pulse
from cronce.node.routines import Routine, Spawn
from cronce.store.doorbell import Doorbell, News

LONGEST_POLL = 5.0
_POLL_UNHEARD, _TASK_POLL_UNHEARD = 1.0, 0.25
_BUSY_FROM, _BUSY_UNTIL, _POLL_WHILE_BUSY = 400, 40, 0.1
_RUNG_FOR = {
    Event.TASKS_MADE_READY: News.QUEUES,
    Event.WORK_UNBLOCKED: News.WAITING,
    Event.TASKS_PENDING: News.PENDING,
    Event.SCHEDULES_MOVED: News.SCHEDULES,
    Event.SLOTS_REOPENED: News.CONTROL,
    Event.JOINED: News.ANY,
    Event.STANDING_PUBLISHED: News.ANY,
    Event.DEFINITIONS_ADOPTED: News.ANY,
}
_HEARD_AS = {
    News.QUEUES: Event.HEARD_OF_READY_TASKS,
    News.WAITING: Event.HEARD_OF_UNBLOCKED_WORK,
    News.PENDING: Event.HEARD_OF_PENDING_TASKS,
    News.SCHEDULES: Event.HEARD_OF_SCHEDULES,
    News.CONTROL: Event.HEARD_OF_CLUSTER_CHANGE,
}


class Relay:
    def __init__(self, bell: Doorbell, config: Callable[[], Config], events: Events, spawn: Spawn) -> None:
        self._bell, self._config, self._events, self._spawn = bell, config, events, spawn
        self._listening = self._ringing = False
        self._untold = News(0)
        self._briskness, self._is_busy = Briskness(), False
        self.routine = Routine("doorbell", self._listen)
        self.pulse = Pulse("doorbell")
        """The routine's own would seem stuck, since its one step lasts for as long as it works."""
        for event, news in _RUNG_FOR.items():
            events.on(event, do=partial(self._ring, news))

    def is_listening(self) -> bool:
        return self._listening

    def poll_interval(self) -> float:
        """With a doorbell, polling is only the safety net."""
        return (
            min(max(self._config().cluster.lease / 10, 1), LONGEST_POLL) if self._listening else _POLL_UNHEARD
        )

    def task_poll_interval(self) -> float:
        return self.poll_interval() if self._listening else _TASK_POLL_UNHEARD

    def note_tasks_ended(self, count: int) -> None:
        self._briskness = self._briskness.after(count, time.monotonic())
        if self._listening and not self._is_busy and self._briskness.calls > _BUSY_FROM:
            self._is_busy = True
            self._ring(News.QUEUES)  # Or the stream would notice only seconds later.

    async def _poll_while_busy(self, rang: Callable[[News], None]) -> None:
        """MongoDB reads every write for each change stream, which under load costs more than asking."""
        before = await self._bell.rings()
        rang(News.ANY)
        while self._briskness.expected(time.monotonic()) > _BUSY_UNTIL:
            await asyncio.sleep(_POLL_WHILE_BUSY)
            rings = await self._bell.rings()
            for news, _ in rings.items() - before.items():
                rang(news)
            before = rings

    async def _listen(self) -> None:
        def rang(news: News) -> None:
            self._listening = True
            self.pulse.succeeded()
            self._hear(news)

        try:
            while await self._bell.listen(rang, until=lambda: self._is_busy):
                await self._poll_while_busy(rang)
                self._is_busy = False
        except Exception as error:
            self.pulse.failed(error)
            raise
        finally:
            self._listening = self._is_busy = False
            self._hear(News.ANY)

    def _hear(self, news: News) -> None:
        for kind, event in _HEARD_AS.items():
            if kind in news:
                self._events.tell(event)

    def _ring(self, news: News) -> None:
        """Rings that pile up become one."""
        self._hear(news)
        self._untold |= news
        if not self._ringing:
            self._ringing = True
            self._spawn(self._tell_others())

    async def _tell_others(self) -> None:
        try:
            while news := self._untold:
                self._untold = News(0)
                await self._bell.ring(news)
        finally:
            self._ringing = False
