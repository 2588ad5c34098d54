"""Following a pipeline from its starts, a level at a time. The store reads a level of many in one go."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from itertools import islice

from cronce.model.origin import Origin
from cronce.model.pipeline import Pipeline, Step
from cronce.model.pipeline_view import StepView, View, parents_first, stand_in
from cronce.model.run import Kind


class Walk:
    def __init__(
        self, starts: Mapping[str, str], slot: datetime, tracked: Pipeline | None, most: int | None = None
    ) -> None:
        """`starts` are works, by job. It stops at `most` steps."""
        self.tracked, self._slot, self._most = tracked, slot, most
        self._joins = tracked.joins if tracked else {}
        undecided = set(tracked.undecided if tracked else ())
        self._known = {*self._joins, *undecided}
        self._parents = {job: tuple(parent for parent, _ in step.basis) for job, step in self._joins.items()}
        self._steps: list[StepView] = []
        self._over: dict[str, str] = {}
        self._is_cut = False
        self.level: list[Origin] = []
        decided = {job: step.work for job, step in self._joins.items() if job not in undecided}
        self._go_to({**starts, **(tracked.starts if tracked else {}), **decided})

    def see(self, sighted: Mapping[Origin, StepView]) -> list[str]:
        """Takes in how the level stands. Returns the runs whose followers make the next."""
        self._over = {}
        for of in self.level:
            if step := sighted.get(of) or _being_written(of, self._joins.get(of.job)):
                self._steps.append(replace(step, parents=self._parents.get(of.job, ())))
                if not step.is_open:
                    self._over[step.run.id] = of.job
        return list(self._over)

    def follow(self, followers: Mapping[str, Mapping[str, str]]) -> None:
        """`followers` are works, by the parent's run and by job."""
        found = [(run, job, work) for run in self._over for job, work in followers.get(run, {}).items()]
        if self.tracked and self._over:  # A job that was forgotten has left no tasks.
            ran = ((job, step) for job, step in self.tracked.steps.items() if step.basis and step.run_id)
            found += [(run, job, s.work) for job, s in ran if (run := s.basis[0][1] or "") in self._over]
        level: dict[str, str] = {}
        for run, job, work in found:
            if job not in self._known and job not in level:
                level[job], self._parents[job] = work, (self._over[run],)
        self._go_to(level)

    def view(self, now: Pipeline | None) -> View:
        """`now` is its document, read again: a step that has ended meanwhile may have decided a join."""
        is_deciding = now != self.tracked or (now is not None and now.is_open)
        return View(parents_first(self._steps), is_deciding, self._is_cut or bool(self.level))

    def _go_to(self, level: Mapping[str, str]) -> None:
        room = len(level) if self._most is None else self._most - len(self._steps)
        self._known.update(level)
        self._is_cut |= len(level) > room
        self.level = [Origin(job, work, self._slot) for job, work in islice(level.items(), room)]


def _being_written(of: Origin, join: Step | None) -> StepView | None:
    if join is None or join.state is None:
        return None
    run = stand_in(of, Kind.FOLLOWER, join.state, join.reason)
    return StepView(of.job, run, False, join.is_open, join.is_open)
