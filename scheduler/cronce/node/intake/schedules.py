"""Waking for the slots of applications' schedules: for those whose turn is ours, and those left lying.

A node knows only each job's earliest slot, so its memory and its requests do not grow with the schedules.
"""

import math
from collections.abc import Callable, Mapping

from cronce.config.job import Job
from cronce.model.sighting import Sighting, sight
from cronce.node.events import Event, Events
from cronce.node.intake.firing import AHEAD, AT_ONCE, Firer
from cronce.node.intake.turns import Turns
from cronce.node.routines import WHEN_ASKED, Routine, Spawn
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.schedule.turns import wait
from cronce.store.app_schedules import AppSchedules, Head

# Less than a node reads ahead, so that one which found nothing of its own is late for nothing.
_REST = AHEAD / 2
_BACKLOG = 10 * AT_ONCE
_LONGEST_TURN = 0.5


class DueSchedules:
    def __init__(
        self,
        schedules: AppSchedules,
        firer: Firer,
        admission: Admission,
        turns: Turns,
        clock: Clock,
        events: Events,
        spawn: Spawn,
        *,
        jobs: Callable[[], Mapping[str, Job]],
        every: Callable[[], float],
    ) -> None:
        self._schedules, self._firer, self._admission, self._turns = schedules, firer, admission, turns
        self._clock, self._events, self._spawn, self._jobs = clock, events, spawn, jobs
        self._sighted: dict[str, Sighting] = {}
        self._resting_until: dict[str, float] = {}
        """The jobs that this node is firing, and those at which it has just got nowhere."""
        self.routine = Routine("schedules", self._look, every, rest=0.05)
        events.on(
            *(Event.HEARD_OF_SCHEDULES, Event.HEARD_OF_CLUSTER_CHANGE),
            *(Event.MEMBERS_CHANGED, Event.WELL_AGAIN),
            do=self.routine.again,
        )

    async def _look(self) -> None:
        if not self._admission.takes_work():
            return
        heads, now = await self._schedules.first_due(), self._clock.now()
        self._resting_until = {job: until for job, until in self._resting_until.items() if until > now}
        self._sighted = {
            name: sight(self._sighted.get(name), head, head.at.timestamp(), now)
            for name, head in heads.items()
        }
        for name, head in heads.items():
            if (job := self._jobs().get(name)) and self._admission.can_run(job):
                if (left := max(head.at.timestamp() - AHEAD, self._resting_until.get(name, now)) - now) > 0:
                    self.routine.again(min(left, WHEN_ASKED))
                else:
                    self._resting_until[name] = math.inf
                    self._spawn(self._take_turn(job, takes_over=self._is_left_lying(job, head, now)))

    def _is_left_lying(self, job: Job, head: Head, now: float) -> bool:
        """In a backlog the front moves only once for each portion, so its node gets longer."""
        (position, nodes), since = self._turns.order().place(job.definition), self._sighted[job.name].since
        due_together = _BACKLOG if since > head.at.timestamp() + AHEAD else 1
        return now >= since + wait(
            (position - head.turn) % nodes or nodes, due_together, self._turns.patience()
        )

    async def _take_turn(self, job: Job, *, takes_over: bool) -> None:
        """While slots are near, but not for so long that those of a dead node would go unnoticed.

        A node that has taken over stops once another gets in its way.
        """
        moved, until = 0, self._clock.now() + _LONGEST_TURN
        try:
            while takes_over or self._clock.now() < until:
                share = None if takes_over else self._turns.order().place(job.definition)
                if not (fired := await self._firer.fire_some(job, share)).moved:
                    break
                moved += fired.moved
                takes_over &= fired.moved == fired.tried == AT_ONCE
        finally:
            rest = 0 if moved else _REST
            self._resting_until[job.name] = self._clock.now() + rest
            self.routine.again(rest)
            if moved:
                self._events.tell(Event.SCHEDULES_MOVED)
