"""The lease: beginning it, renewing it, and telling the supervisor how long runs may last."""

import os
import secrets
import socket
import time

from tzdata import IANA_VERSION

from cronce import __version__
from cronce.node.state import NodeState
from cronce.runners.link import SupervisorLink
from cronce.runners.system import python_module
from cronce.store.connection import Doc, StoreError

_DEADLINE = 0.8
_LONGEST_CALL = 4.0


class Heartbeat:
    def __init__(self, node: NodeState, supervisor: SupervisorLink, uri: str) -> None:
        self._node, self._supervisor, self._uri = node, supervisor, uri
        self._identity: Doc = {
            "name": node.name,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "tags": sorted(node.tags),
            "version": __version__,
            "tzdata": IANA_VERSION,
        }
        self._abandoned: list[str] = []
        self._standing: object = None

    async def beat(self) -> None:
        node = self._node
        seconds = node.config.cluster.lease
        node.signals.heartbeat.wake(seconds / 10)
        try:
            with node.store.within(min(_LONGEST_CALL, seconds / 2)):
                if node.lease is None:
                    await node.clock.measure(node.store)
                    await self._begin(seconds)
                await self._renew(seconds)
                await node.clock.measure(node.store)
                while self._abandoned:
                    await node.store.leases.end(self._abandoned[-1])
                    self._abandoned.pop()
        except StoreError:
            node.troubled_at = time.monotonic()
            raise

    async def leave(self) -> None:
        """Only once no run is left."""
        if lease := self._node.lease:
            self._node.lease = None
            await self._node.store.leases.end(lease)
            await self._node.store.doorbell.ring()

    async def _begin(self, seconds: float) -> None:
        node, lease = self._node, secrets.token_hex(8)
        if not await node.store.check_schema():  # MongoDB has come back empty.
            await node.store.prepare()
        self._identity.setdefault("started_at", node.clock.date())
        # Without a catalog it counts for nothing, should this write land after we have given up on it.
        fields = self._identity | {
            "catalog": None,
            "ready": False,
            "stopping": False,
            "draining": node.draining,
        }
        self._abandoned = [*self._abandoned[-7:], lease]
        await node.store.leases.begin(lease, seconds, fields)
        node.lease = self._abandoned.pop()
        self._supervisor.set_will(python_module("cronce.node.farewell"), {"uri": self._uri, "lease": lease})

    async def _renew(self, seconds: float) -> None:
        node, sent, was_connected = self._node, time.monotonic(), self._node.connected
        assert node.lease is not None
        fields = {
            "catalog": node.catalog,
            "ready": node.ready,
            "stopping": node.stopping,
            "running": node.running,
            "max_running": node.config.cluster.max_running_per_node,
            "jobs": len(node.config.jobs),
            "config_error": node.config_error,
            "clock_offset": round(-node.clock.ahead_of_wall(), 3),
        }
        if not await node.store.leases.renew(node.lease, seconds, fields):
            return self._lose()
        node.renewed_at, node.deadline = sent, max(node.deadline, sent + seconds * _DEADLINE)
        self._supervisor.set_deadline(node.lease, node.deadline, slack=seconds / 10)
        if node.published_catalog != fields["catalog"]:
            node.published_catalog = node.catalog if node.catalog == fields["catalog"] else None
            node.signals.definitions.wake()
        if (
            standing := (node.lease, fields["catalog"], fields["ready"], fields["stopping"])
        ) != self._standing:
            self._standing = standing
            node.ring()  # The others' turns and definitions depend on it.
        if not was_connected:
            node.signals.sweep.wake()

    def _lose(self) -> None:
        node = self._node
        node.log.warn("lease_lost", "the lease has ended; stopping all runs and joining again")
        node.lease = node.published_catalog = None
        node.ready, node.deadline, node.troubled_at = False, 0.0, time.monotonic()
        self._supervisor.set_deadline(None, 0.0)
        node.signals.heartbeat.wake()
