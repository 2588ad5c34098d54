"""The watch over open pipelines, for the steps whose end no completion notes.

Those are slots that were passed over, tasks that were cancelled while they waited, jobs that were disabled
or removed, and runs from before their job led to a join.
"""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial

from cronce.model.graph import Graph
from cronce.model.lock import Follower
from cronce.model.pipeline import Pipeline, Step
from cronce.node.completion.joins import FIRST_CHECK, JoinKeeper
from cronce.node.events import Event, Events
from cronce.node.intake.turns import Turns
from cronce.node.refusals import side_by_side
from cronce.node.routines import Routine
from cronce.node.session.clock import Clock
from cronce.store.database import Store

_AT_ONCE = 100
_LONGEST_PAUSE = timedelta(seconds=10)
_LEFT_TO_OTHERS = timedelta(seconds=2)


class PipelineWatch:
    def __init__(
        self,
        store: Store,
        joins: JoinKeeper,
        turns: Turns,
        clock: Clock,
        events: Events,
        *,
        in_use: Callable[[Follower], bool],
        joined: Callable[[], bool],
        has_joins: Callable[[], bool],
        quiet: Callable[[], Awaitable[None]],
    ) -> None:
        self._store, self._joins, self._turns, self._clock = store, joins, turns, clock
        self._events, self._in_use, self._quiet = events, in_use, quiet
        self._joined, self._has_joins = joined, has_joins
        self.routine = Routine("pipelines", self._check, lambda: 1 if has_joins() else 15, rest=0.1)
        events.on(Event.JOINED, Event.RELOADED, do=self.routine.again)

    async def _check(self) -> None:
        if not self._joined():
            return
        rank = min(self._turns.order().rank_for_chores(), 2)
        if rank and not self._has_joins():  # One node looks even so, for joins that have been removed.
            return
        await self._quiet()
        now = self._clock.date()
        if not (due := await self._store.joins.to_check(now - rank * _LEFT_TO_OTHERS, _AT_ONCE)):
            return
        # First, so that one which keeps failing does not stay at the head of the line.
        pauses = {p.id: min(max((now - p.created_at) / 10, FIRST_CHECK), _LONGEST_PAUSE) for p in due}
        await self._store.joins.put_off({each: now + pause for each, pause in pauses.items()})
        needed = {job for pipeline in due for job in pipeline.undecided}
        graph = await self._joins.graph(lambda graph: needed <= graph.jobs.keys())
        await side_by_side(partial(self._look_after, graph), due)
        if len(due) == _AT_ONCE:
            self.routine.again()

    async def _look_after(self, graph: Graph, pipeline: Pipeline) -> None:
        works = {job: step.work for job, step in pipeline.steps.items() if step.is_open}
        async with self._store.in_order() as session:
            found = await self._store.pipelines.look_up(works, pipeline.origin.slot, session)
        ended = []
        for job, work in works.items():
            seen, can_run = found.get(job), job in graph.jobs and self._in_use(graph.jobs[job])
            if seen and not seen.is_open:
                ended.append((job, Step(work, seen.run.state, seen.run.attempt, seen.run.task)))
            elif (seen.is_waiting and not can_run) if seen else (job in pipeline.starts or not can_run):
                ended.append((job, Step(work, None)))
        after, _ = await self._joins.advance(pipeline, ended, graph)
        added = {works[job] for job in found}
        lacking = {
            job: step for job, step in after.steps.items() if step.work not in added and job in graph.jobs
        }
        if tasks := await self._joins.tasks_of(after, lacking, graph):
            await self._store.tasks.add(tasks)
            self._events.tell(Event.TASKS_PENDING)
