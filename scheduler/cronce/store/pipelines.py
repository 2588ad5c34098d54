"""Reading how a pipeline stands, from the locks, the tasks and history."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from cronce.model.origin import Origin
from cronce.model.pipeline import Pipeline
from cronce.model.pipeline_view import StepView, View, parents_first, sighted, stand_in
from cronce.model.run import Kind, work_of
from cronce.model.task import Task
from cronce.store.connection import Database, Session, in_order
from cronce.store.jobs import Jobs
from cronce.store.pipeline_documents import read_pipeline
from cronce.store.runs import Runs
from cronce.store.tasks import Tasks


class Pipelines:
    def __init__(self, db: Database) -> None:
        self._db, self._jobs, self._tasks, self._runs = db, Jobs(db), Tasks(db), Runs(db)

    async def origin(self, target: str) -> Origin | None:
        """Of a run or a task. What release 1 stored does not name it, so that is traced parent by parent."""
        origin: Origin | None = None
        above: str | None = target
        while above and (found := await self._find(above)):
            origin, named, above = found
            if named:
                return Origin.of(named, origin.slot)
        return origin

    async def view(self, target: str) -> View | None:
        """Of the pipeline that a run or a task is in."""
        if (origin := await self.origin(target)) is None:
            return None
        async with in_order(self._db) as session:
            tracked = await self._tracked(origin, session)
            steps = await self._walk(origin, tracked, session)
            # A step that has ended since the first read may have decided a join.
            now = await self._tracked(origin, session)
        return View(parents_first(steps), now != tracked or (tracked is not None and tracked.is_open))

    async def view_from(self, start: Origin) -> View:
        """Of this work and what has followed from it, whatever has become of the rest of its pipeline."""
        async with in_order(self._db) as session:
            return View(parents_first(await self._walk(start, None, session)))

    async def look_up(
        self, works: Mapping[str, str], slot: datetime, session: Session
    ) -> dict[str, StepView]:
        """By job. Work of which there is no trace, and which is not to come, is left out."""
        locks = {lock.job: lock for lock in await self._jobs.read(list(works), session)}
        tasks: dict[str, list[Task]] = defaultdict(list)
        for task in await self._tasks.of_works(list(works.values()), session):
            tasks[task.work or task.id].append(task)
        runs, found = await self._runs.latest_of(list(works.values()), session), {}
        for job, work in works.items():
            of, lock = Origin(job, work, slot), locks.get(job)
            step = sighted(of, lock, tasks[work], runs.get(work))
            if step is None and of.is_slot:
                if record := await self._runs.passed_over(job, slot, session):
                    step = StepView(job, record)
                elif lock and lock.passed and lock.passed.slot <= slot <= lock.passed.last_slot:
                    step = StepView(
                        job, stand_in(of, Kind.SLOT, lock.passed.state, lock.passed.reason), False
                    )
            if step:
                found[job] = step
        return found

    async def _walk(self, origin: Origin, tracked: Pipeline | None, session: Session) -> list[StepView]:
        """A run's followers are added before it is over, so they are read after it."""
        joins = tracked.joins if tracked else {}
        known = {*joins, *(tracked.undecided if tracked else ())}
        level = dict(tracked.starts) if tracked else {origin.job: origin.work}
        level |= {job: step.work for job, step in joins.items() if tracked and job not in tracked.undecided}
        parents = {job: tuple(parent for parent, _ in step.basis) for job, step in joins.items()}
        steps: list[StepView] = []
        while level:
            known.update(level)
            found = await self.look_up(level, origin.slot, session)
            for job in level.keys() - found.keys():
                if (join := joins.get(job)) and join.state:  # It is being written.
                    of = Origin(job, join.work, origin.slot)
                    run = stand_in(of, Kind.FOLLOWER, join.state, join.reason)
                    found[job] = StepView(job, run, False, join.is_open, join.is_open)
            steps += [replace(step, parents=parents.get(job, ())) for job, step in found.items()]
            over = {step.run.id: job for job, step in found.items() if not step.is_open}
            level = {}
            for task in await self._tasks.following(list(over), session):
                if task.job not in known:
                    level[task.job], parents[task.job] = task.id, (over[task.inputs.parent_run_id or ""],)
        return steps

    async def _tracked(self, origin: Origin, session: Session) -> Pipeline | None:
        match, oldest = {"starts.work": origin.work}, [("created_at", 1), ("_id", 1)]
        doc = await self._db.pipelines.find_one(match, sort=oldest, session=session)
        return read_pipeline(doc) if doc else None

    async def _find(self, target: str) -> tuple[Origin, str | None, str | None] | None:
        """The run or task as if it were the origin, the origin that it names, and its parent's run."""
        for run in await self._runs.read([target]):
            return Origin(run.job, run.work, run.slot), run.origin, run.parent_run_id
        work = work_of(target)
        if task := await self._tasks.get(target) or await self._tasks.get(work):
            given = task.inputs
            return Origin(task.job, task.work or task.id, task.slot), given.origin, given.parent_run_id
        lock = await self._jobs.get(work.partition("@")[0])  # A slot that has only just started.
        if lock and lock.claim and lock.claim.run_id == target:
            return Origin(lock.job, work, lock.claim.slot), None, None
        return None
