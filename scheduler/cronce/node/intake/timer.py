"""APScheduler, with one job for each distinct schedule, set by MongoDB's clock."""

import asyncio
import heapq
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from apscheduler.executors.base import BaseExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from cronce.config.job import Config, Job
from cronce.node.events import Event, Events
from cronce.node.routines import Routine, Spawn
from cronce.node.session.clock import Clock
from cronce.schedule.slots import Schedule
from cronce.text import utc

_LEAD, _LEAD_PER_JOB = 0.3, 0.0002
_CLOCK_STEP = 0.1
_HORIZON = 60.0
_AT_A_STRETCH = 500
_quiet = logging.getLogger("cronce.timer")
_quiet.setLevel(logging.WARNING)


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires a little before each slot, so that the locks can be read in time."""

    def __init__(
        self, schedule: Schedule, delay: float, jobs: list[Job], clock: Clock, stepped: Callable[[], bool]
    ) -> None:
        self.schedule, self.delay, self.jobs = schedule, delay, jobs
        self._clock, self._stepped = clock, stepped
        lead = _LEAD + _LEAD_PER_JOB * len(jobs)
        self._shift = delay - lead - clock.ahead_of_wall()

    def fire_time(self, slot: int) -> datetime:
        return utc(slot + self._shift)

    def slot_of(self, fire_time: datetime) -> int:
        return round(fire_time.timestamp() - self._shift)

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        if previous and self._stepped():
            return None  # APScheduler would walk through every slot that the wall clock has jumped over.
        # Never a slot that has passed, or APScheduler would walk through an outage one by one.
        after = max(self._clock.now() - self.delay, self.slot_of(previous) if previous else -math.inf)
        slot = self.schedule.next_after(after)
        return None if slot is None else self.fire_time(slot)


class _Handover(BaseExecutor):  # type: ignore[misc]
    """Passes firings on. The stock executors would drop late ones, and lose which slot it was."""

    def submit_job(self, job: Any, run_times: list[datetime]) -> None:
        job.func(job.trigger, run_times[-8:])

    def _do_submit_job(self, job: Any, run_times: list[datetime]) -> None:
        raise NotImplementedError


class _Coming(NamedTuple):
    arrives_at: float
    number: int
    jobs: list[Job]


class Timer:
    """APScheduler gets a schedule only once its first slot is near, since adding 50,000 takes it seconds."""

    def __init__(
        self,
        fire: Callable[[float, Sequence[Job]], Coroutine[Any, Any, None]],
        config: Callable[[], Config],
        joined: Callable[[], bool],
        clock: Clock,
        events: Events,
        spawn: Spawn,
    ) -> None:
        self._fire, self._config, self._joined = fire, config, joined
        self._clock, self._events, self._spawn = clock, events, spawn
        self._scheduler: Any = None
        self._set_for: Config | None = None
        self._offset = 0.0
        self._coming: list[_Coming] = []
        """A heap."""
        self._fired: dict[float, list[Job]] = defaultdict(list)
        self.routine = Routine("timer", self._keep_time, 0.25)
        events.on(Event.JOINED, Event.RELOADED, do=self.routine.again)

    async def _keep_time(self) -> None:
        """Sets the timer anew after a reload, or when either clock has stepped."""
        config = self._config()
        if self._joined() and (self._set_for is not config or self._stepped()):
            await self._set(config)
        elif self._scheduler:
            await self._add_near(self._scheduler, self._coming)

    async def _set(self, config: Config) -> None:
        far = self._far_slots()
        self._set_for, self._offset = config, self._clock.ahead_of_wall()
        alike: dict[tuple[Schedule, float], list[Job]] = defaultdict(list)
        for job in config.jobs.values():
            if job.is_scheduled:
                alike[job.rules.schedule, job.rules.delay].append(job)
        coming = []
        for number, ((schedule, delay), jobs) in enumerate(alike.items(), 1):
            if arrives_at := far.get((schedule, delay)):
                coming.append(_Coming(arrives_at, number, jobs))
            elif (slot := schedule.next_after(self._clock.now() - delay)) is not None:
                coming.append(_Coming(slot + delay, number, jobs))
            if number % _AT_A_STRETCH == 0:
                await asyncio.sleep(0)  # The heartbeat shares this thread.
        heapq.heapify(coming)
        scheduler = AsyncIOScheduler(timezone=UTC, logger=_quiet, executors={"default": _Handover()})
        scheduler.start(paused=True)
        await self._add_near(scheduler, coming)
        self.close()
        self._scheduler, self._coming = scheduler, coming
        scheduler.resume()
        self._events.tell(Event.TIMER_SET)

    def _far_slots(self) -> dict[tuple[Schedule, float], float]:
        """What a reload need not work out again, unless a clock has stepped."""
        if not self._coming or self._stepped():
            return {}
        near = self._clock.now() + _HORIZON
        return {
            (jobs[0].rules.schedule, jobs[0].rules.delay): arrives_at
            for arrives_at, _, jobs in self._coming
            if arrives_at > near
        }

    async def _add_near(self, scheduler: Any, coming: list[_Coming]) -> None:
        added = 0
        while coming and coming[0].arrives_at < self._clock.now() + _HORIZON:
            arrives_at, _, jobs = heapq.heappop(coming)
            rules = jobs[0].rules
            trigger = SlotTrigger(rules.schedule, rules.delay, jobs, self._clock, self._stepped)
            first = trigger.fire_time(round(arrives_at - rules.delay))
            scheduler.add_job(self._due, trigger, args=(None, None), next_run_time=first, coalesce=False)
            if (added := added + 1) % _AT_A_STRETCH == 0:
                await asyncio.sleep(0)

    def close(self) -> None:
        if self._scheduler:
            self._scheduler.shutdown(wait=False)
            self._scheduler = None

    def _stepped(self) -> bool:
        """Once true, it stays so until the timer is set anew, even if the clock steps back."""
        if abs(self._offset - self._clock.ahead_of_wall()) >= _CLOCK_STEP:
            self._offset = math.inf
            self.routine.again()
        return self._offset == math.inf

    def _due(self, trigger: SlotTrigger, fire_times: list[datetime]) -> None:
        if not self._fired:
            # Schedules that meet in one instant make one burst.
            asyncio.get_running_loop().call_later(0.02, self._hand_over)
        for fire_time in fire_times:
            self._fired[trigger.slot_of(fire_time) + trigger.delay] += trigger.jobs

    def _hand_over(self) -> None:
        while self._fired:
            self._spawn(self._fire(*self._fired.popitem()))
