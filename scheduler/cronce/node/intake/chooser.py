"""Finding the ready tasks of a job that this node should claim."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

from cronce.config.job import Job
from cronce.model.queue import Choice, choose
from cronce.model.room import SUPPLY_FOR
from cronce.model.run import Kind
from cronce.model.task import Candidate
from cronce.model.task_transitions import SendToLock
from cronce.node.events import Event, Events
from cronce.node.intake.turns import Turns
from cronce.node.session.clock import Clock
from cronce.store.tasks import Tasks

CROWD = 16
_WIDEST_WINDOW = 4
_OWN_SHARE_FOR = 1.0
_CLAIMS_IN_A_READ, _MOST_READ, _SPARE_FOR = 6, 500, 0.25

_Read = Callable[[int, tuple[int, int] | None], Awaitable[list[Candidate]]]


@dataclass(slots=True)
class _View:
    sighted: dict[str, float] = field(default_factory=dict)
    """For `choose`."""
    own_share_until: float = 0.0
    """In a backlog, the other nodes' tasks are read only now and then, to see whether they are left lying."""
    has_backlog: bool = False
    spare: list[Candidate] = field(default_factory=list)
    """Ours, and next in line. Where nothing is claimed ahead, one read serves several small claims."""
    spare_until: float = 0.0


class Chooser:
    def __init__(
        self, tasks: Tasks, turns: Turns, clock: Clock, events: Events, lease: Callable[[], str | None]
    ) -> None:
        self._lease = lease
        self._tasks, self._turns, self._clock, self._events = tasks, turns, clock, events
        self._views: dict[str, _View] = {}

    def keep_only(self, jobs: Collection[str]) -> None:
        self._views = {job: view for job, view in self._views.items() if job in jobs}

    async def choose(self, job: Job, wanted: int, *, items_barred: bool, weigh: bool, ahead: bool) -> Choice:
        """`ahead` says that some are for the stock."""
        view = self._views.setdefault(job.name, _View())
        spare, view.spare = view.spare, []
        is_plain = not (job.is_rationed or _needs_detail(job) or items_barred or weigh)
        if is_plain and len(spare) >= wanted and time.monotonic() < view.spare_until:
            view.spare = spare[wanted:]
            return Choice(spare[:wanted], [], view.sighted, None, has_more=True)
        read = partial(self._read, job, items_barred=items_barred, weigh=weigh)
        if ahead or not (is_plain and view.has_backlog):
            return await self._afresh(job, view, read, wanted, in_bulk=ahead)
        most = max(wanted, min(wanted * _CLAIMS_IN_A_READ, _MOST_READ))
        choice = await self._afresh(job, view, read, most, in_bulk=True)
        view.spare, view.spare_until = choice.to_claim[wanted:], time.monotonic() + _SPARE_FOR
        return choice

    async def _afresh(self, job: Job, view: _View, read: _Read, wanted: int, *, in_bulk: bool) -> Choice:
        # Sharing out the messages of batches would only make those smaller.
        unshared = job.keys.batch > 1 or job.spec.each_node
        # Under a low limit one node gets all the starts, and must give them to the first in line.
        unshared |= job.keys.rate_limit is not None and job.keys.rate_limit.is_low
        place = _, nodes = (0, 1) if unshared else self._turns.order().place(job.definition)
        if not (in_bulk and time.monotonic() < view.own_share_until):
            window = wanted * (1 if job.keys.max_parallel else min(nodes, _WIDEST_WINDOW))
            candidates = await read(window, None)
            choice = await self._among(job, candidates, place, view.sighted, in_bulk)
            view.sighted, has_more = choice.sighted, len(candidates) == window
            view.has_backlog = has_more and wanted > CROWD and bool(choice.to_claim)
            if not (in_bulk and has_more and _others_keep_up(choice, place)):
                return replace(choice, has_more=has_more)
            view.own_share_until = time.monotonic() + _OWN_SHARE_FOR
        choice = await self._among(job, await read(wanted, place), place, {}, in_bulk)
        if len(choice.to_claim) == wanted:
            return choice
        view.own_share_until = 0.0
        return replace(choice, look_again_in=self._turns.patience())

    async def _read(
        self, job: Job, most: int, share: tuple[int, int] | None, *, items_barred: bool, weigh: bool
    ) -> list[Candidate]:
        in_detail = _needs_detail(job) or items_barred or weigh
        lease = self._lease() if job.spec.each_node else None
        candidates = await self._tasks.candidates(
            job.name, most, self._clock.date(), in_detail=in_detail, share=share, lease=lease
        )
        return [task for task in candidates if task.kind is not Kind.ITEM] if items_barred else candidates

    async def _among(
        self,
        job: Job,
        tasks: list[Candidate],
        place: tuple[int, int],
        sighted: dict[str, float],
        in_bulk: bool,
    ) -> Choice:
        # Nodes that read in bulk come back for more only when they run low.
        patience = self._turns.patience() + (SUPPLY_FOR if in_bulk and len(tasks) > CROWD else 0)
        crowded = len(tasks) > CROWD and not job.keys.max_parallel
        now, needs_lock = self._clock.now(), job.messages_need_lock
        choice = choose(
            tasks, place, patience, now, needs_lock=needs_lock, sighted=sighted if crowded else None
        )
        if choice.for_the_lock:
            await self._tasks.send_to_lock(SendToLock(choice.for_the_lock))
            self._events.tell(Event.WORK_UNBLOCKED)
        return choice


def _others_keep_up(choice: Choice, place: tuple[int, int]) -> bool:
    """Other nodes have tasks too, and have left none lying."""
    position, nodes = place
    return bool(choice.sighted) and all((task.turn - position) % nodes == 0 for task in choice.to_claim)


def _needs_detail(job: Job) -> bool:
    return job.messages_need_lock or job.keys.batch > 1
