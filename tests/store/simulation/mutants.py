"""The store with one guard taken out."""

from typing import NamedTuple

from cronce.store import jobs, locks, runs, tasks
from cronce.store.verdicts import Verdicts


def _no_condition(*_):
    return {}


async def _no_objections(*_):
    return {}


async def _every_proposal_stands(_, proposals, now):
    return dict(proposals)


class Mutant(NamedTuple):
    owner: object
    guard: str
    workload: str
    """One in which the guard matters."""
    replacement: object = _no_condition
    is_quick: bool = False
    """`make test` tries it. `make chaos` tries the others."""

    @property
    def name(self):
        return f"{self.owner.__name__.rpartition('.')[2]}.{self.guard}"


MUTANTS = [
    Mutant(locks, "slot_is_open", "slots", is_quick=True),
    Mutant(locks, "cursor_is_as_read", "slots"),
    Mutant(locks, "unclaimed_since_read", "triggers"),
    Mutant(locks, "still_held_by", "slots"),
    Mutant(locks, "is_not_paused", "slots"),
    Mutant(locks, "definition_still_wins", "slots"),
    Mutant(locks, "time_has_come", "slots"),
    Mutant(tasks, "is_ready", "queues", is_quick=True),
    Mutant(tasks, "still_held_by", "queues"),
    Mutant(runs, "has_no_outcome", "slots"),
    Mutant(jobs, "cursor_is_as_read", "slots"),
    Mutant(locks.Locks, "objections", "bursts", _no_objections),
    Mutant(Verdicts, "propose", "bursts", _every_proposal_stands),
]
