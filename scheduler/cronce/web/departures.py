"""The nodes that have left. A lease is deleted when it ends, so MongoDB cannot say."""

import asyncio
from datetime import datetime, timedelta

from cronce.node.state import NodeState
from cronce.store.connection import Doc

REMEMBERED = timedelta(hours=24)
_MOST = 500


class Departures:
    def __init__(self, node: NodeState) -> None:
        self._node = node
        self._last_seen: dict[str, datetime] = {}

    async def watch(self) -> None:
        """It looks at the list that the node keeps anyway, so it costs MongoDB nothing."""
        while True:
            for lease in self._node.members.live:
                self._last_seen.pop(lease["name"], None)
                self._last_seen[lease["name"]] = lease["renewed_at"]
            while len(self._last_seen) > _MOST:
                del self._last_seen[next(iter(self._last_seen))]
            await asyncio.sleep(0.25)

    def gone(self, live: list[Doc], lost_runs: list[Doc], since: datetime) -> list[Doc]:
        """Latest first. Lost runs also tell of nodes that left before this one came."""
        seen = {run["node"]: run["finished_at"] for run in reversed(lost_runs) if run["node"]}
        seen |= self._last_seen
        names = {node["name"] for node in live}
        return [
            {"name": name, "last_seen": moment, "lost": sum(run["node"] == name for run in lost_runs)}
            for name, moment in sorted(seen.items(), key=lambda pair: pair[1], reverse=True)
            if name not in names and moment >= since
        ]
