"""Remembering the nodes that have left. A lease is deleted when it ends, so MongoDB cannot say."""

import asyncio
from collections.abc import Callable, Collection
from datetime import timedelta

from cronce.model.departure import Departure
from cronce.model.lease import Lease, Members
from cronce.operations import departures
from cronce.store.database import Store

REMEMBERED = timedelta(hours=24)
_MOST = 500


class Departures:
    def __init__(self, members: Callable[[], Members]) -> None:
        self._members = members
        self._last_leases: dict[str, Lease] = {}

    async def watch(self) -> None:
        """It looks at the list that the node keeps anyway, so it costs MongoDB nothing."""
        while True:
            self._look()
            await asyncio.sleep(0.25)

    async def gone(self, store: Store, live: Collection[str], within: timedelta) -> list[Departure]:
        """Latest first."""
        self._look()
        return await departures.gone(store, dict(self._last_leases), live, within)

    def _look(self) -> None:
        for lease in self._members().live:
            # The lease of a host that was lost can outlast that of the node which took its name.
            earlier = self._last_leases.pop(lease.name, lease)
            self._last_leases[lease.name] = max(lease, earlier, key=lambda each: each.renewed_at)
        while len(self._last_leases) > _MOST:
            del self._last_leases[next(iter(self._last_leases))]
