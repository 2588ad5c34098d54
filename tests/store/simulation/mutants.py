"""The store with one guard taken out."""

from typing import NamedTuple

from cronce.store import jobs, locks, runs, tasks
from cronce.store.verdicts import Verdicts
from tests.store.simulation.promises import Promise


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
    breaks: set[Promise]
    """One of these. Any other would be a fault of the store or of the simulation."""
    replacement: object = _no_condition
    is_quick: bool = False
    """`make test` tries it. `make chaos` tries the others."""

    @property
    def name(self):
        return f"{self.owner.__name__.rpartition('.')[2]}.{self.guard}"


_TWICE = {Promise.ONCE, Promise.HISTORY}
_OUSTED = {Promise.ONE_HOLDER, Promise.DECLARED}
_OBJECTIONS = {Promise.NOT_EARLY, Promise.NOT_PAUSED, Promise.WINNING_DEFINITION}

MUTANTS = [
    Mutant(locks, "slot_is_open", "slots", _TWICE, is_quick=True),
    Mutant(locks, "cursor_is_as_read", "slots", _TWICE),
    Mutant(locks, "unclaimed_since_read", "triggers", {Promise.ONCE}),
    Mutant(locks, "still_held_by", "slots", _OUSTED),
    Mutant(locks, "is_not_paused", "slots", {Promise.NOT_PAUSED}),
    Mutant(locks, "definition_still_wins", "slots", {Promise.WINNING_DEFINITION}),
    Mutant(locks, "time_has_come", "slots", {Promise.NOT_EARLY}),
    Mutant(tasks, "is_ready", "queues", _OUSTED, is_quick=True),
    Mutant(tasks, "still_held_by", "queues", _OUSTED),
    Mutant(runs, "has_no_outcome", "slots", {Promise.OUTCOME}),
    Mutant(jobs, "cursor_is_as_read", "slots", _TWICE),
    Mutant(locks.Locks, "objections", "bursts", _OBJECTIONS, _no_objections),
    Mutant(Verdicts, "propose", "bursts", _TWICE, _every_proposal_stands),
]
