"""Jobs that are connected by `after`, as their locks have them. Unlike a `Graph`, it needs no join."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cronce.model.origin import Origin
from cronce.model.run import slot_work


class Stage(NamedTuple):
    """As much of a job as drawing its pipeline needs. A list of pipelines reads thousands."""

    job: str
    parents: tuple[str, ...] = ()
    when: str = "success"
    enabled: bool = True
    paused: bool = False
    definition: str | None = None
    """None if it has no lock, or that was not read."""


@dataclass(frozen=True)
class Shape:
    stages: Mapping[str, Stage]
    """Parents first."""

    @classmethod
    def of(cls, stages: Iterable[Stage]) -> "Shape":
        """A parent that is only named is added."""
        by_job = {stage.job: stage for stage in stages}
        named = {parent for stage in by_job.values() for parent in stage.parents}
        by_job |= {job: Stage(job) for job in named - by_job.keys()}
        return cls({job: by_job[job] for job in layers({job: by_job[job].parents for job in by_job})})

    @property
    def name(self) -> str:
        return next(iter(self.stages))

    @cached_property
    def roots(self) -> tuple[str, ...]:
        return tuple(job for job, stage in self.stages.items() if not stage.parents)

    def starts(self, origin: Origin) -> dict[str, str]:
        """By job, the work with which the origin's pipeline begins. The roots share their slots."""
        beside = self.roots if self._is_shared(origin) else ()
        return {job: slot_work(job, origin.slot) for job in beside} | {origin.job: origin.work}

    def key(self, origin: Origin) -> str:
        """The same for all the starts of one run of the pipeline."""
        return slot_work(self.name, origin.slot) if self._is_shared(origin) else origin.work

    def _is_shared(self, origin: Origin) -> bool:
        return origin.is_slot and origin.job in self.stages and not self.stages[origin.job].parents


def layers(parents: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Each job's longest way from a root, in order of that and of name. Parents that are no key are ignored.

    A cycle, from half a rollout, is cut open before its first name.
    """
    awaits = {job: {parent for parent in above if parent in parents} for job, above in parents.items()}
    children = defaultdict(list)
    for job, above in awaits.items():
        for parent in above:
            children[parent].append(job)
    found: dict[str, int] = {}
    ready, depth = [job for job, above in awaits.items() if not above], 0
    while len(found) < len(parents):
        layer, ready = sorted(ready) or [min(parents.keys() - found.keys())], []
        found |= dict.fromkeys(layer, depth)
        for job in layer:
            for child in children[job]:
                awaits[child].discard(job)
                if not awaits[child] and child not in found:
                    ready.append(child)
        depth += 1
    return found


def connected(stages: Iterable[Stage]) -> list[list[Stage]]:
    """The stages of each pipeline, in order of the name of its first root."""
    by_job = {stage.job: stage for stage in stages}
    beside = defaultdict(list)
    for stage in by_job.values():
        for parent in stage.parents:
            beside[parent].append(stage.job)
            beside[stage.job].append(parent)
    groups, seen = [], set[str]()
    for first in sorted(beside, key=lambda job: (job in by_job and bool(by_job[job].parents), job)):
        if first not in seen:
            seen.add(first)
            group = [first]
            for job in group:
                group += (new := set(beside[job]) - seen)
                seen |= new
            groups.append([by_job.get(job) or Stage(job) for job in group])
    return groups
