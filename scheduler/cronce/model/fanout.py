"""A fan-out's items as tasks, and how its run ends once none is open."""

from collections.abc import Iterable
from datetime import datetime

from cronce.model.claim import Claim, Inputs, Item
from cronce.model.run import Ending, Kind, Run, RunState
from cronce.model.task_transitions import Add
from cronce.text import counted


def item_tasks(claim: Claim, items: Iterable[Item], total: int, now: datetime) -> list[Add]:
    """Their ids derive from the run, so that storing them again changes nothing."""
    given, width = claim.attempt.inputs, len(str(max(total - 1, 0)))
    source = None if given.payload is None and given.parent is None else claim.attempt.task
    inputs = Inputs(parent_run_id=claim.run_id)
    return [
        Add(
            f"{claim.run_id}-{item.position:0{width}}",
            claim.job,
            Kind.ITEM,
            now,
            inputs,
            slot=claim.slot,
            turn=item.position + claim.fence,
            item=item,
            inherits_from=source,
        )
        for item in items
    ]


def ending_of(claim: Claim, record: Run | None, failed: int, now: datetime) -> Ending:
    """`record` is the one that was sealed, unless history has lost it."""
    total = failed if record is None or record.total is None else record.total
    state, reason = RunState.SUCCEEDED, None
    if failed:
        state = RunState.CANCELLED if claim.cancel else RunState.FAILED
        reason = claim.cancel or f"{failed:,} of {counted(total, 'item')} failed"
    node, started_at = (record.node, record.started_at) if record else (None, None)
    return Ending(state, now, reason, started_at, node=node, total=total, failed=failed)
