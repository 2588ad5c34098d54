"""Deciding about the due slots of applications' schedules. A slot that is to run becomes a message.

A node knows only each job's earliest slot, so its memory and its requests do not grow with the schedules.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime

from cronce.config.job import Job
from cronce.model.app_schedule import AppSchedule, LastRun
from cronce.model.app_schedule_transitions import Circumstances, Decide, decide
from cronce.model.lease import Members
from cronce.model.portions import LIGHT
from cronce.model.sighting import Sighting, sight
from cronce.node.completion.settler import Settler
from cronce.node.events import Event, Events
from cronce.node.intake.turns import Turns
from cronce.node.portioner import Portioner
from cronce.node.refusals import side_by_side
from cronce.node.routines import Routine, Spawn
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.reading import MIB
from cronce.schedule import turns
from cronce.store.app_schedule_documents import schedule_id
from cronce.store.connection import Session, chunks
from cronce.store.database import Store
from cronce.text import utc

_AHEAD = 0.2
"""Seconds before its slot at which a schedule is read."""
_AT_ONCE, _IN_A_PART = 2000, 500
_AT_A_STRETCH = 50
_LANES = 16
_FOR_THE_STARTS = 0.05


class Firer:
    def __init__(
        self,
        store: Store,
        settler: Settler,
        admission: Admission,
        turns: Turns,
        clock: Clock,
        events: Events,
        spawn: Spawn,
        *,
        jobs: Callable[[], Mapping[str, Job]],
        members: Callable[[], Members],
        quiet: Callable[[], Awaitable[None]],
        every: Callable[[], float],
    ) -> None:
        self._store, self._settler, self._admission, self._turns = store, settler, admission, turns
        self._clock, self._events, self._spawn = clock, events, spawn
        self._jobs, self._members, self._quiet = jobs, members, quiet
        self._sighted: dict[str, Sighting] = {}
        self._resting_until: dict[str, float] = {}
        """The jobs that this node is firing, and those at which it has just got nowhere."""
        self._lanes = asyncio.Semaphore(_LANES)
        self._portion = Portioner(MIB)
        self.routine = Routine("schedules", self._look, every, rest=0.02)
        events.on(
            *(
                Event.HEARD_OF_SCHEDULES,
                Event.HEARD_OF_CLUSTER_CHANGE,
                Event.MEMBERS_CHANGED,
                Event.WELL_AGAIN,
            ),
            do=self.routine.again,
        )

    async def _look(self) -> None:
        if not self._admission.takes_work():
            return
        heads, now = await self._store.app_schedules.first_due(), self._clock.now()
        self._resting_until = {job: until for job, until in self._resting_until.items() if until > now}
        self._sighted = {
            name: sight(self._sighted.get(name), head, head.at.timestamp(), now)
            for name, head in heads.items()
        }
        for name, head in heads.items():
            if (job := self._jobs().get(name)) and self._admission.can_run(job):
                rank = self._rank(job, head.at)
                ours_from = self._ours_from(rank, head.at.timestamp(), self._sighted[name])
                if (left := max(ours_from, self._resting_until.get(name, now)) - now) > 0:
                    self.routine.again(min(left, 60))
                else:
                    self._resting_until[name] = float("inf")
                    self._spawn(self._take_turn(name, gives_way=rank > 0))

    def _rank(self, job: Job, slot: datetime) -> int:
        return turns.rank_among_many(job.name, slot.timestamp(), *self._turns.order().place(job.definition))

    def _ours_from(self, rank: int, slot: float, sighting: Sighting) -> float:
        if not rank:
            return slot - _AHEAD
        in_a_backlog = sighting.since > slot + _AHEAD
        return sighting.since + turns.wait(rank, 3 * _AT_ONCE if in_a_backlog else 1, self._turns.patience())

    async def _take_turn(self, name: str, *, gives_way: bool) -> None:
        """For as long as slots are near. Of two nodes that get in each other's way, one stops."""
        moved = 0
        try:
            while True:
                won, tried = await self._fire_some(name)
                moved += won
                if not won or (gives_way and won < tried):
                    break
        finally:
            self._resting_until[name] = self._clock.now() + (0 if moved else self._turns.patience())
            if moved:
                self._events.tell(Event.SCHEDULES_MOVED)
            self.routine.again()

    async def _fire_some(self, name: str) -> tuple[int, int]:
        """Returns how many schedules it moved on, and how many it tried to."""
        async with self._store.in_order() as session:
            async with self._lanes:
                by = utc(self._clock.now() + _AHEAD)
                found = await self._store.app_schedules.due(name, by, _AT_ONCE, self._portion.size, session)
                near = await self._settler.sound(found)
                if not (slots := [each.next_slot for each in near if each.next_slot]):
                    return len(found), len(found)
                now = max(slots[0], self._clock.date())
                due = [each for each, slot in zip(near, slots, strict=True) if slot <= now]
                moves = await self._plan(name, due, now, session)
            if now > self._clock.date():
                await self._clock.sleep_until(now.timestamp(), sharp=True)
                # A run may have ended since, or a pause.
                if not all(move.decision.fires for move in moves):
                    moves = await self._plan(name, due, now, session)
        # Side by side, so that MongoDB works on one part while this node prepares the next.
        parts, won = list(chunks(moves, _IN_A_PART)), []

        async def carry_out(part: Sequence[Decide]) -> None:
            won.append(await self._carry_out(name, part, now, is_last=len(due) == len(near) < _AT_ONCE))

        await side_by_side(carry_out, parts)
        return sum(won), len(moves)

    async def _carry_out(self, name: str, moves: Sequence[Decide], now: datetime, *, is_last: bool) -> int:
        schedules, owing = self._store.app_schedules, [m.owing for m in moves if not m.decision.waits]
        async with self._lanes:
            with self._portion.sending(sum(each.weight for each in owing)):
                if not (won := await schedules.decide(moves, now)):
                    return 0
                if won < len(moves) or any(each.weight > LIGHT for each in owing):
                    ids = [schedule_id(name, each.key) for each in owing]
                    owing = await self._settler.sound(await schedules.read(ids))
                await self._settler.copy(owing)
        if is_last:
            await asyncio.sleep(_FOR_THE_STARTS)
        await self._quiet()
        await self._settler.release(owing)
        return won

    async def _plan(
        self, name: str, due: Sequence[AppSchedule], now: datetime, session: Session
    ) -> list[Decide]:
        store = self._store
        lock = next(iter(await store.locks.heads([name], session=session)), None)
        if not (lock and (job := self._admission.runnable(lock))):
            return []
        tasks = [None if job.spec.overlaps else each.last_task for each in due]
        last_runs = await store.firings.last_runs([task for task in tasks if task], session)
        of_job = Circumstances(job.rules, lock, {lease.id for lease in self._members().live}, now)
        moves = []
        for number, (schedule, task) in enumerate(zip(due, tasks, strict=True), 1):
            moves.append(decide(schedule, last_runs.get(task or "", LastRun()), of_job))
            if number % _AT_A_STRETCH == 0:
                await asyncio.sleep(0)  # The timer shares this thread.
        return moves
