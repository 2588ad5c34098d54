"""Which ready tasks a node takes, and which of them share a call."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

from cronce.model.run import Kind
from cronce.model.task import Candidate


@dataclass(frozen=True, slots=True)
class Choice:
    to_claim: list[Candidate]
    """By priority, and then the tasks whose turn is ours before those that their own node has left lying."""
    for_the_lock: list[str]
    sighted: dict[str, float]
    """Since when we have seen each task lie that is another node's."""
    look_again_in: float | None
    has_more: bool = False
    """Others are due behind those that were read."""


def choose(
    candidates: Iterable[Candidate],
    place: tuple[int, int],
    patience: float,
    now: float,
    *,
    needs_lock: bool = False,
    sighted: Mapping[str, float] | None = None,
) -> Choice:
    """`candidates` are the first in line, and `place` is our position and the number of nodes.

    In a backlog all are old, and nodes that went by age would fight over the same ones. Then pass `sighted`,
    from the choice before, and patience counts from first sight.
    """
    (position, nodes), seen = place, {}
    ours, left_lying, for_the_lock, waits = [], [], [], []
    for task in candidates:
        age = now - task.ready_at.timestamp()
        if age < 0:
            waits.append(-age)
            continue
        if needs_lock and task.kind is Kind.MESSAGE:
            for_the_lock.append(task.id)
        elif (task.turn - position) % nodes == 0:
            ours.append(task)
        else:
            if sighted is not None:
                seen[task.id] = since = sighted.get(task.id, now)
                age = now - since
            if age >= patience:
                left_lying.append(task)
            else:
                waits.append(patience - age)
    to_claim = sorted(ours + left_lying, key=attrgetter("priority"), reverse=True) if left_lying else ours
    return Choice(to_claim, for_the_lock, seen, min(waits, default=None))


def free_seats(max_parallel: int, taken: Collection[int], most: int) -> list[int]:
    """Seats beyond a limit that has been lowered count too, until their calls end."""
    free = (seat for seat in range(max_parallel) if seat not in taken)
    return list(islice(free, max(0, min(most, max_parallel - len(taken)))))


def in_batches(tasks: Sequence[Candidate], size: int) -> list[list[str]]:
    """Only messages share a call, and only until one has been in a call that failed."""
    batches: list[list[str]] = []
    filling: list[str] = []
    for task in tasks:
        if size == 1 or task.kind is not Kind.MESSAGE or task.solo:
            batches.append([task.id])
            continue
        if len(filling) in (0, size):
            batches.append(filling := [])
        filling.append(task.id)
    return batches
