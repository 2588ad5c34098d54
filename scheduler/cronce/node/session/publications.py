"""Entries in the audit trail for the definitions that this node publishes.

Nodes race to publish, so only the locks can tell who did. The entry is stored first, and the write that
changes a lock stamps it with the entry's id. The entry is then concluded from those stamps: by its node,
or by any other if that one has gone.
"""

from collections.abc import Iterable
from datetime import timedelta

from cronce.model.trail import Action, Actor, Defined, Entry, Via, of_definitions
from cronce.store.database import Store
from cronce.store.trail import new_entry_id

# A write that timed out may still apply.
_TIME_TO_LAND = timedelta(minutes=2)


class Publication:
    """One round of publishing. It has an entry only if it tries to change a lock."""

    def __init__(self, store: Store, lease: str) -> None:
        self._store, self._lease = store, lease
        self._entry: Entry | None = None
        self._jobs: list[str] = []

    async def stamp(self, jobs: Iterable[str]) -> str:
        """What the locks of these jobs are to be stamped with."""
        store = self._store
        if self._entry is None:
            await conclude_abandoned(store, self._lease)  # Before we overwrite their stamps.
            own = next((lease for lease in await store.leases.all() if lease.id == self._lease), None)
            by = Actor(own.name, Via.NODE, own.identity.host) if own else Actor("a node", Via.NODE)
            entry = Entry(new_entry_id(), await store.now(), by, Action.DEFINE, None)
            await store.trail.begin(entry, publisher=self._lease)
            self._entry = entry
        self._jobs += jobs
        return self._entry.id

    async def conclude(self) -> None:
        if entry := self._entry:
            defined = await self._store.jobs.stamped(entry.id, self._jobs)
            await _conclude(self._store, entry, defined, set(), for_good=True)


async def conclude_abandoned(store: Store, own_lease: str) -> None:
    """Those of nodes that have gone, and our own earlier ones, which an error cut short."""
    if not (unconcluded := await store.trail.unconcluded()):
        return
    others = {lease.id for lease in await store.leases.all() if lease.is_live} - {own_lease}
    for entry, publisher in unconcluded:
        if publisher not in others:
            for_good = await store.now() - entry.at > _TIME_TO_LAND
            defined, listed = await store.jobs.stamped(entry.id), await store.trail.jobs_of(entry)
            await _conclude(store, entry, defined, listed, for_good=for_good)


async def _conclude(
    store: Store, entry: Entry, defined: list[Defined], listed: set[Defined], *, for_good: bool
) -> None:
    await store.trail.add_jobs(entry, [each for each in defined if each not in listed])
    if every := listed.union(defined):
        await store.trail.conclude(of_definitions(entry, every), for_good=for_good)
    elif for_good:
        await store.trail.withdraw(entry)
