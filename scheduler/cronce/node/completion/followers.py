"""Creating the followers (`after:`) of runs whose last attempt has ended."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from cronce.model import followers
from cronce.model.claim import Claim
from cronce.model.lease import Members
from cronce.model.lock import Lock
from cronce.model.run import Ending
from cronce.node.events import Event, Events
from cronce.node.session.clock import Clock
from cronce.store.database import Store


class Followers:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        declared: Callable[[], Collection[str]],
        members: Callable[[], Members],
        events: Events,
    ) -> None:
        """`declared` gives the names of this node's jobs."""
        self._store, self._clock, self._events = store, clock, events
        self._declared, self._members = declared, members

    async def create(self, parents: Sequence[tuple[Claim, Ending]]) -> None:
        if not parents:
            return
        by_parent: dict[str | None, list[Lock]] = defaultdict(list)
        for lock in await self._store.jobs.followers_of(list({claim.job for claim, _ in parents})):
            if followers.is_in_use(lock, self._declared(), self._members()):
                by_parent[lock.spec.after].append(lock)
        tasks = [
            followers.follower_task(lock, claim, ending, await self._tell(claim, ending), self._clock.date())
            for claim, ending in parents
            for lock in by_parent.get(claim.job, ())
            if followers.follows(lock.spec.when, ending.state)
        ]
        if tasks:
            await self._store.tasks.add(tasks)
            self._events.tell(Event.WORK_UNBLOCKED)

    async def _tell(self, parent: Claim, ending: Ending) -> str:
        failed = (
            await self._store.items.failed(parent.run_id, followers.MOST_ITEMS_TOLD) if ending.failed else []
        )
        return followers.describe_parent(parent, ending, [each.item for each in failed])
