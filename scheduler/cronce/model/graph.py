"""The joins that are in use, and all the jobs that lead to them. A `Pipeline` tracks only their runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from cronce.model.lock import Follower
from cronce.model.origin import Origin
from cronce.model.run import slot_work


class Graph:
    def __init__(self, jobs: Iterable[Follower] = ()) -> None:
        self.jobs = {each.job: each for each in jobs}
        self._children: dict[str, list[str]] = defaultdict(list)
        for job in sorted(self.jobs):
            for parent in self.parents(job):
                self._children[parent].append(job)
        self._roots: dict[str, list[str]] = {}

    def parents(self, job: str) -> tuple[str, ...]:
        return self.jobs[job].spec.parents if job in self.jobs else ()

    def roots_beside(self, job: str) -> list[str]:
        """The other jobs whose slots are joined with this one's, also by way of a third."""
        if job not in self.jobs or self.parents(job):
            return []
        if job not in self._roots:
            roots = sorted(each for each in self._reached([job], upwards=True) if not self.parents(each))
            self._roots |= dict.fromkeys(roots, roots)
        return [root for root in self._roots[job] if root != job]

    def starts(self, origin: Origin) -> dict[str, str]:
        """By job, the work with which the origin's pipeline begins."""
        others = self.roots_beside(origin.job) if origin.is_slot else []
        return dict(
            sorted([(origin.job, origin.work), *((job, slot_work(job, origin.slot)) for job in others)])
        )

    def below(self, starts: Collection[str]) -> list[str]:
        """These jobs and all that follow, parents first. A cycle, from half a rollout, is left out."""
        reached, ordered = self._reached(starts, upwards=False), list(starts)
        awaits = {job: len(reached.intersection(self.parents(job))) for job in reached.difference(starts)}
        for job in ordered:
            for child in filter(awaits.__contains__, self._children.get(job, ())):
                awaits[child] -= 1
                if not awaits[child]:
                    ordered.append(child)
        return ordered

    def agrees_with(
        self, parents: Collection[str], followers: Collection[Follower], in_use: Callable[[Follower], bool]
    ) -> bool:
        """Whether it has what was just read: all the followers of these jobs."""
        known = {(job, self.jobs[job].definition) for each in parents for job in self._children.get(each, ())}
        tracked = (
            each for each in followers if each.job in self.jobs or (each.spec.is_join and in_use(each))
        )
        return known == {(each.job, each.definition) for each in tracked}

    def _reached(self, starts: Iterable[str], *, upwards: bool) -> set[str]:
        reached = set(starts)
        todo = list(reached)
        while todo:
            job = todo.pop()
            for other in (*self._children.get(job, ()), *(self.parents(job) if upwards else ())):
                if other in self.jobs and other not in reached:
                    reached.add(other)
                    todo.append(other)
        return reached
