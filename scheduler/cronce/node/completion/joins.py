"""Deciding joins. A step's end is noted in its pipeline by the same guarded write that decides what follows.

So of two parents that end at once, only the second write finds both. What it decides is then added under an
id that the pipeline holds, by this node or, after a crash, by any other.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from cronce.model.claim import Claim
from cronce.model.followers import follower_task
from cronce.model.graph import Graph
from cronce.model.lock import Follower, Owing
from cronce.model.origin import Origin
from cronce.model.pipeline import Pipeline, Step, begin, continued, new_joins, noted, settled
from cronce.model.run import Ending, Passed, slot_work, work_of
from cronce.model.task_transitions import Add
from cronce.node.completion.parents import firing_of, from_history, origin_of
from cronce.node.events import Event, Events
from cronce.node.refusals import side_by_side
from cronce.node.session.clock import Clock
from cronce.store.database import Store
from cronce.text import utc

FIRST_CHECK = timedelta(seconds=1)
_GRAPH_KEEPS_FOR = 10.0
_LONGEST_STRETCH = 100


class JoinKeeper:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        events: Events,
        *,
        in_use: Callable[[Follower], bool],
        has_joins: Callable[[], bool],
        expiry: Callable[[], datetime],
    ) -> None:
        """`has_joins` says whether this node's own jobs do."""
        self._store, self._clock, self._expiry = store, clock, expiry
        self._in_use, self._has_joins = in_use, has_joins
        self._graph, self._graph_until, self._reading = Graph(), 0.0, asyncio.Lock()
        events.on(Event.RELOADED, Event.MEMBERS_CHANGED, Event.HEARD_OF_CLUSTER_CHANGE, do=self._forget_graph)

    async def graph(self, is_right: Callable[[Graph], bool] = lambda _: True) -> Graph:
        """As the locks have it, so that a node without the jobs decides alike."""
        async with self._reading:
            if time.monotonic() > self._graph_until or not is_right(self._graph):
                self._graph = await self._store.jobs.graph(self._in_use)
                self._graph_until = time.monotonic() + _GRAPH_KEEPS_FOR
            return self._graph

    async def note(self, ended: Sequence[tuple[Claim, Ending]], followers: Collection[Follower]) -> list[Add]:
        """`followers` are those of their jobs. Returns the joins to add."""
        jobs, joins = {claim.job for claim, _ in ended}, {c.job for c, _ in ended if c.spec.is_join}
        if not (followers or joins):
            return []
        graph = await self.graph(
            lambda each: each.agrees_with(jobs, followers, self._in_use) and joins <= each.jobs.keys()
        )
        steps = [
            (
                begin(await origin_of(self._store, claim), graph, self._clock.date()),
                claim.job,
                _step(claim, ending),
            )
            for claim, ending in ended
            if claim.job in graph.jobs
        ]
        stored = await self._store.joins.by_start([new for new, _, _ in steps])
        pipelines: dict[str, Pipeline] = {}
        news: dict[str, list[tuple[str, Step]]] = defaultdict(list)
        for new, job, step in steps:
            pipeline = continued(new, stored)
            pipelines[pipeline.id] = pipeline
            news[pipeline.id].append((job, step))
        tasks: list[Add] = []

        async def advance(before: Pipeline) -> None:
            after, decided = await self.advance(before, news[before.id], graph)
            tasks.extend(await self.tasks_of(after, decided, graph))

        await side_by_side(advance, list(pipelines.values()))
        return tasks

    async def note_passed(self, owing: Iterable[Owing]) -> None:
        """A slot at which no job ran has no end to note, so its pipeline is left for the watch to find."""
        if not self._has_joins():
            return
        graph, now = await self.graph(), self._clock.date()
        pipelines = [
            begin(Origin(each.job, slot_work(each.job, slot), slot), graph, now)
            for each in owing
            if each.job in graph.jobs
            for record in each.records
            for slot in _slots(each, record)
        ]
        await self._store.joins.open_missing([settled(each, graph, self._in_use) for each in pipelines], now)

    async def advance(
        self, before: Pipeline, ended: Sequence[tuple[str, Step]], graph: Graph
    ) -> tuple[Pipeline, Mapping[str, Step]]:
        """Stores the decisions, and the records of skipped joins. Returns the joins that may lack a task."""
        before, after = await self._decide(before, ended, graph)
        # With no change it may be a repeat, after a crash between a decision and what that owes.
        decided = after.joins if after == before else new_joins(before, after)
        skipped = _skipped(decided if after.is_open else after.joins)
        await self._store.runs.record_skipped_joins(skipped, after.origin, self._clock.date(), self._expiry())
        if not after.is_open and (skipped or after == before):
            await self._store.joins.close(after, self._expiry())
        return after, decided

    async def tasks_of(self, pipeline: Pipeline, steps: Mapping[str, Step], graph: Graph) -> list[Add]:
        """For those of the steps that are to run."""
        tasks, firing = [], None
        for job, step in steps.items():
            if step.is_open and step.basis:
                parents, now = await from_history(self._store, step.basis, pipeline.steps), self._clock.date()
                firing = firing or await firing_of(self._store, pipeline.origin)
                tasks.append(follower_task(step.work, graph.jobs[job], parents, pipeline.origin, now, firing))
        return tasks

    def _forget_graph(self) -> None:
        self._graph_until = 0.0

    async def _decide(
        self, before: Pipeline, ended: Sequence[tuple[str, Step]], graph: Graph
    ) -> tuple[Pipeline, Pipeline]:
        """The pipeline as the write that won found it, and as it left it."""
        while True:
            after = await self._settled(before, ended, graph)
            if after == before:
                return before, after
            # It stays open until the records of its skipped joins are written.
            check_at = self._clock.date() + FIRST_CHECK if after.is_open or _skipped(after.joins) else None
            if await self._store.joins.save(after, check_at=check_at, expires_at=self._expiry()):
                return before, replace(after, version=after.version + 1)
            before = await self._store.joins.get(before.id) or replace(before, version=0)

    async def _settled(self, before: Pipeline, ended: Sequence[tuple[str, Step]], graph: Graph) -> Pipeline:
        pipeline = noted(before, ended)
        if not new_joins(before, after := settled(pipeline, graph, self._in_use)):
            return after
        over = {step.work: job for job, step in pipeline.steps.items() if step.state and not step.is_open}
        tasks = ((over[t.work or t.id], t.id) for t in await self._store.tasks.open_for(list(over)))
        redone = {job for job, task in tasks if task != pipeline.steps[job].task}
        return settled(pipeline, graph, self._in_use, redone) if redone else after


def _step(claim: Claim, ending: Ending) -> Step:
    return Step(work_of(claim.run_id), ending.state, claim.attempt.number, claim.attempt.task)


def _skipped(joins: Mapping[str, Step]) -> dict[str, Step]:
    return {job: step for job, step in joins.items() if step.reason}


def _slots(of: Owing, record: Passed) -> list[datetime]:
    """Of a long stretch only the last, which is each in turn while the stretch grows slot by slot."""
    if record.count > _LONGEST_STRETCH:
        return [record.last_slot]
    later = map(utc, islice(of.spec.schedule.slots_after(record.slot.timestamp()), record.count - 1))
    return [record.slot, *(slot for slot in later if slot <= record.last_slot)]
