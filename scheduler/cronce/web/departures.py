"""The nodes that have left. A lease is deleted when it ends, so MongoDB cannot say."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from cronce.model.lease import Members
from cronce.model.run import Run

REMEMBERED = timedelta(hours=24)
_MOST = 500


@dataclass(frozen=True, slots=True)
class Departure:
    name: str
    last_seen: datetime
    lost: int
    """How many runs were lost with it."""


class Departures:
    def __init__(self, members: Callable[[], Members]) -> None:
        self._members = members
        self._last_seen: dict[str, datetime] = {}

    async def watch(self) -> None:
        """It looks at the list that the node keeps anyway, so it costs MongoDB nothing."""
        while True:
            for lease in self._members().live:
                self._last_seen.pop(lease.name, None)
                self._last_seen[lease.name] = lease.renewed_at
            while len(self._last_seen) > _MOST:
                del self._last_seen[next(iter(self._last_seen))]
            await asyncio.sleep(0.25)

    def gone(self, live: Collection[str], lost_runs: list[Run], since: datetime) -> list[Departure]:
        """Latest first. Lost runs also tell of nodes that left before this one came."""
        seen = {run.node: run.finished_at for run in reversed(lost_runs) if run.node and run.finished_at}
        seen |= self._last_seen
        return [
            Departure(name, moment, sum(run.node == name for run in lost_runs))
            for name, moment in sorted(seen.items(), key=lambda pair: pair[1], reverse=True)
            if name not in live and moment >= since
        ]
