"""Creating the followers (`after:`) of runs whose last attempt has ended."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from cronce.model import followers
from cronce.model.claim import Claim
from cronce.model.lease import Members
from cronce.model.lock import Follower
from cronce.model.run import Ending
from cronce.node.session.clock import Clock
from cronce.store.items import Items
from cronce.store.jobs import Jobs
from cronce.store.tasks import Tasks


class Followers:
    def __init__(
        self,
        jobs: Jobs,
        tasks: Tasks,
        items: Items,
        clock: Clock,
        declared: Callable[[], Collection[str]],
        members: Callable[[], Members],
    ) -> None:
        """`declared` gives the names of this node's jobs."""
        self._jobs, self._tasks, self._items, self._clock = jobs, tasks, items, clock
        self._declared, self._members = declared, members

    async def create(self, parents: Sequence[tuple[Claim, Ending]]) -> bool:
        """False if they have none."""
        if not parents:
            return False
        by_parent: dict[str | None, list[Follower]] = defaultdict(list)
        for follower in await self._jobs.followers_of(list({claim.job for claim, _ in parents})):
            if followers.is_in_use(follower, self._declared(), self._members()):
                by_parent[follower.spec.after].append(follower)
        tasks = [
            followers.follower_task(
                follower, claim, ending, await self._tell(claim, ending), self._clock.date()
            )
            for claim, ending in parents
            for follower in by_parent.get(claim.job, ())
            if followers.follows(follower.spec.when, ending.state)
        ]
        if tasks:
            await self._tasks.add(tasks)
        return bool(tasks)

    async def _tell(self, parent: Claim, ending: Ending) -> str:
        failed = await self._items.failed(parent.run_id, followers.MOST_ITEMS_TOLD) if ending.failed else []
        inputs = parent.attempt.inputs
        if parent.abridged and parent.attempt.task and (task := await self._tasks.get(parent.attempt.task)):
            inputs = task.inputs
        return followers.describe_parent(parent, ending, [each.item for each in failed], inputs.payload)
