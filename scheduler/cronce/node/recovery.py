"""One rule: whatever is held by a lease whose document is gone is recovered."""

import time

from cronce.node import passed
from cronce.node.reservations import reopen_unstarted
from cronce.node.settler import Settler
from cronce.node.state import NodeState
from cronce.node.turns import Order
from cronce.schedule import turns
from cronce.store.claims import Claim
from cronce.store.connection import Doc

_GRACE = 2.0


class Recovery:
    def __init__(self, node: NodeState, settler: Settler) -> None:
        self._node, self._settler = node, settler
        self._roster: object = None
        self._gone_since: dict[str, float] = {}

    async def check(self) -> None:
        node, store = self._node, self._node.store
        if node.lease is None:
            return
        await self._settler.wait_for_quiet()
        # Holders first, or a node that joins between the two reads would look dead.
        async with store.in_order() as session:
            holders = {*await store.locks.holders(session), *await store.tasks.holders(session)}
            leases = await store.leases.all(session)
            await node.members.update(store, leases, session)
        self._notice_changes()
        # After an outage, owners get a moment to store how their runs really ended.
        if time.monotonic() - node.troubled_at < min(_GRACE, node.config.cluster.lease / 2):
            return node.signals.recovery.wake(0.5)
        now = node.clock.now()
        for lease in leases:
            if not lease["expired"]:
                node.signals.recovery.wake(max(lease["expires_at"].timestamp() - now, 0.05))
            elif await store.leases.end_if_expired(lease["_id"]):
                node.log.warn(
                    "lease_expired", f"the lease of {lease['name']} has expired", peer=lease["name"]
                )
                node.signals.recovery.wake()
        gone, rank = holders - {lease["_id"] for lease in leases}, Order(node).rank_for_chores()
        self._gone_since = {lease: self._gone_since.get(lease, now) for lease in gone}
        if gone:
            wait = turns.wait(rank, step=2 * node.turn_step())
            if (left := min(self._gone_since.values()) + wait - now) > 0:
                node.signals.recovery.wake(left)
            else:
                await self._recover(list(gone))
        if rank == 0:
            await passed.copy_owed(node)

    def _notice_changes(self) -> None:
        node = self._node
        for lease in node.members.live:
            if lease["_id"] == node.lease and lease["draining"] != node.draining:
                node.draining = lease["draining"]
                node.log.say(
                    *(("drained", "taking no new work") if node.draining else ("undrained", "taking work"))
                )
                node.signals.heartbeat.wake()
        roster = [
            [lease[key] for key in ("_id", "catalog", "draining", "stopping")] for lease in node.members.live
        ]
        if roster != self._roster:
            self._roster = roster
            for signal in (
                node.signals.definitions,
                node.signals.sweep,
                node.signals.waiting,
                node.signals.queue,
            ):
                signal.wake()

    async def _recover(self, leases: list[str]) -> None:
        node, store = self._node, self._node.store
        held = await store.locks.held_by(leases)
        claims = [Claim.of_lock(lock) for lock in await reopen_unstarted(node, held)]
        tasks = await store.tasks.held_by(leases)
        locks = await store.jobs.read(list({task["job"] for task in tasks}), ["spec"])
        specs: dict[str, Doc] = {lock["_id"]: lock["spec"] for lock in locks}
        claims += [Claim.of_task(task, specs.get(task["job"], {})) for task in tasks]
        now = node.clock.date()
        lost = {"state": "lost", "finished_at": now}
        if claims:
            await self._settler.settle(
                [(claim, lost | {"reason": f"{claim.node} died or lost its lease"}) for claim in claims]
            )
        if held or tasks:
            node.signals.recovery.wake()
