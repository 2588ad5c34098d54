"""Reservations: a burst's locks are claimed shortly before its slot, and one small write starts them all.

That write is the verdict. Whoever finds a reservation abandoned proposes the opposite one, and if that
stands, the slots are open again. So claiming early loses no run that claiming on time would have kept.
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from cronce.node.runner import Call, Runner
from cronce.node.state import NodeState
from cronce.store import verdicts
from cronce.store.connection import Doc, StoreError
from cronce.store.locks import may_reopen
from cronce.store.verdicts import Verdict


async def start_when_due(node: NodeState, runner: Runner, calls: Sequence[Call], due: datetime) -> list[str]:
    """Each call has a place set aside. Returns the names of the jobs that it did not start."""
    claims = [call.claims[0] for call in calls]
    lease, tokens = claims[0].lease or "", list({claim.token for claim in claims})
    started: list[Call] = []
    standing: dict[str, Verdict] = {}
    try:
        await node.clock.sleep_until(due.timestamp(), sharp=True)
        while not standing and node.lease == lease and node.connected:
            try:
                barred = await node.store.locks.barred(lease, tokens, due)
                verdict = Verdict(node.takes_work, frozenset(barred))
                standing = await node.store.verdicts.propose(dict.fromkeys(tokens, verdict), due)
            except StoreError as error:
                node.log.trouble(error)
                await asyncio.sleep(0.1)
        if not standing:
            return []
        started = [call for call in calls if standing[call.claims[0].token].starts(call.job.name)]
        runner.start(started)
        unstarted = [
            (claim.job, claim.token) for claim in claims if not standing[claim.token].starts(claim.job)
        ]
        await node.store.locks.reopen(unstarted)
        return [job for job, _ in unstarted]
    finally:
        node.free(len(calls) - len(started))


async def reopen_unstarted(node: NodeState, abandoned: Sequence[Doc]) -> list[Doc]:
    """Returns the other locks, whose runs may have started."""
    reserved, now = [lock for lock in abandoned if may_reopen(lock)], node.clock.date()
    if not reserved:
        return list(abandoned)
    # After so long, a verdict to start may have expired.
    proposals = {lock["token"]: Verdict(now - lock["claimed_at"] > verdicts.KEPT / 2) for lock in reserved}
    standing = await node.store.verdicts.propose(proposals, now)
    unstarted = {
        lock["_id"]: lock["token"] for lock in reserved if not standing[lock["token"]].starts(lock["_id"])
    }
    if unstarted:
        await node.store.locks.reopen(unstarted.items())
        node.signals.sweep.wake()
    return [lock for lock in abandoned if lock["_id"] not in unstarted]
