"""Reservations: a burst's locks are claimed shortly before its slot, and one small write starts them all.

That write is the verdict. Whoever finds a reservation abandoned proposes the opposite one, and if that
stands, the slots are open again. So a node that dies before the slot has made no run `lost`.
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from cronce.node.runner import Call, Runner
from cronce.node.state import NodeState
from cronce.store import verdicts
from cronce.store.claims import Claim
from cronce.store.connection import Doc, StoreError
from cronce.store.doorbell import News
from cronce.store.locks import may_reopen
from cronce.store.verdicts import Verdict


async def start_when_due(
    node: NodeState, runner: Runner, calls: Sequence[Call], due: datetime, overdue: float
) -> list[str]:
    """Each call has a place set aside. Returns the names of the jobs whose slots it opened again."""
    starting: list[Call] = []
    try:
        await node.clock.sleep_until(due.timestamp(), sharp=True)
        standing, cancels = await _decide(node, [call.claims[0] for call in calls], due, overdue)
        starting = [call for call in calls if standing[call.claims[0].token].starts(call.job.name)]
        runner.start([call for call in starting if call.job.name not in cancels])
        for call in starting if cancels else ():
            if call.job.name in cancels:
                runner.cancel_unstarted(call, cancels[call.job.name])
        claims = (call.claims[0] for call in calls)
        unstarted = {
            claim.job: claim.token for claim in claims if not standing[claim.token].starts(claim.job)
        }
        await _reopen(node, unstarted)
        return list(unstarted)
    except StoreError as error:
        node.log.trouble(error)
        node.signals.strays.wake(0.5)
        return []
    finally:
        node.free(len(calls) - len(starting))


async def _decide(
    node: NodeState, claims: Sequence[Claim], due: datetime, overdue: float
) -> tuple[dict[str, Verdict], dict[str, str]]:
    """The verdicts that stand, by token, and the reasons of the runs that were cancelled, by job."""
    lease, tokens = claims[0].lease or "", list({claim.token for claim in claims})
    while True:
        try:
            objections = await node.store.locks.objections(lease, tokens, due)
            # What becomes of an overdue slot is for `catchup` to say.
            start = node.takes_work and node.lease == lease and node.clock.now() < overdue
            verdict = Verdict(start, frozenset(job for job, cancel in objections.items() if not cancel))
            standing = await node.store.verdicts.propose(dict.fromkeys(tokens, verdict), due)
            return standing, {job: cancel for job, cancel in objections.items() if cancel}
        except StoreError as error:
            if node.stopping or node.lease != lease or not node.connected:
                raise
            node.log.trouble(error)
            await asyncio.sleep(0.1)


async def _reopen(node: NodeState, tokens: dict[str, str]) -> None:
    if tokens:
        await node.store.locks.reopen(tokens.items())
        node.ring(News.CONTROL)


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
    await _reopen(node, unstarted)
    return [lock for lock in abandoned if lock["_id"] not in unstarted]
