"""Gathering what a follower is told of its parents."""

from collections.abc import Mapping

from cronce.model.claim import NO_INPUTS, Claim, Inputs, Item
from cronce.model.followers import MOST_ITEMS_TOLD, ParentRun
from cronce.model.origin import Origin
from cronce.model.pipeline import Basis, Step
from cronce.model.run import Ending, Kind, Run, RunState, work_of
from cronce.store.database import Store

_WITHOUT_PAYLOAD = (Kind.SLOT, Kind.BACKFILL, Kind.FOLLOWER)


async def origin_of(store: Store, claim: Claim) -> Origin:
    given = claim.attempt.inputs
    if given.origin:
        return Origin.of(given.origin, claim.slot)
    traced = await store.pipelines.origin(given.parent_run_id) if given.parent_run_id else None
    return traced or Origin(claim.job, work_of(claim.run_id), claim.slot)


async def firing_of(store: Store, origin: Origin) -> Inputs:
    task = await store.tasks.get(origin.work) if origin.is_firing else None
    return task.inputs if task else NO_INPUTS


async def just_ended(store: Store, claim: Claim, ending: Ending) -> ParentRun:
    task, payload = claim.attempt.task, claim.attempt.inputs.payload
    return ParentRun(
        claim.job,
        ending.state,
        claim.run_id,
        ending.node or claim.node,
        ending.total,
        ending.failed,
        await _failed_items(store, claim.run_id, ending),
        await _payload(store, task) if claim.abridged else payload,
        await _result(store, claim.run_id, ending),
    )


async def from_history(store: Store, basis: Basis, steps: Mapping[str, Step]) -> list[ParentRun]:
    records = {run.id: run for run in await store.runs.read([run for _, run in basis if run], results=True)}
    parents = []
    for job, run_id in basis:
        state = (steps[job].state if job in steps else None) or RunState.SKIPPED
        if run := records.get(run_id or ""):
            failed, result = await _failed_items(store, run.id, run), await _result(store, run.id, run)
            payload = None if run.kind in _WITHOUT_PAYLOAD else await _payload(store, run.task)
            parents.append(
                ParentRun(job, run.state, run.id, run.node, run.total, run.failed, failed, payload, result)
            )
        else:
            parents.append(ParentRun(job, state, run_id))
    return parents


async def _failed_items(store: Store, run_id: str, ended: Ending | Run) -> list[Item]:
    return [each.item for each in await store.items.failed(run_id, MOST_ITEMS_TOLD)] if ended.failed else []


async def _payload(store: Store, task_id: str | None) -> str | None:
    task = await store.tasks.get(task_id) if task_id else None
    return task.inputs.payload if task else None


async def _result(store: Store, run_id: str, ended: Ending | Run) -> str | None:
    """That of a batch is stored once, with its first message."""
    if ended.batch in (None, run_id):
        return ended.result
    return next((run.result for run in await store.runs.read([ended.batch or ""], results=True)), None)
