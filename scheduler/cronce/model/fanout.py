"""A fan-out's items as tasks, and how its run ends once none is open."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from cronce.model.claim import Claim, Inputs, Item
from cronce.model.run import Ending, Kind, Run, RunState
from cronce.model.task_transitions import Add
from cronce.payloads import MAX_RESULT
from cronce.text import counted

_TOO_LARGE = "its result was dropped: its items' results are over 64 KiB together; have them return less"


def item_tasks(claim: Claim, items: Iterable[Item], total: int, now: datetime) -> list[Add]:
    """Their ids derive from the run, so that storing them again changes nothing."""
    given, width = claim.attempt.inputs, len(str(max(total - 1, 0)))
    inherited = (given.payload, given.parent, given.parents, claim.attempt.key)
    source = None if inherited == (None,) * len(inherited) else claim.attempt.task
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


def ending_of(claim: Claim, record: Run | None, failed: int, now: datetime, *, cancelled: int = 0) -> Ending:
    """`record` is the one that was sealed, unless history has lost it.

    What is stored as `failed` has the cancelled items too, since in every release a retry redoes that many.
    """
    to_redo = failed + cancelled
    total = to_redo if record is None or record.total is None else record.total
    state, reason, of_all = RunState.SUCCEEDED, None, f"of {counted(total, 'item')}"
    if to_redo and claim.cancel:
        state, reason = RunState.CANCELLED, claim.cancel
    elif failed:
        more = f", and {cancelled:,} {_was(cancelled)} cancelled" if cancelled else ""
        state, reason = RunState.FAILED, f"{failed:,} {of_all} failed{more}"
    elif cancelled:  # The run itself was not, so its alert and its followers must tell of the gap.
        state, reason = RunState.FAILED, f"{cancelled:,} {of_all} {_was(cancelled)} cancelled"
    node, started_at = (record.node, record.started_at) if record else (None, None)
    return Ending(state, now, reason, started_at, node=node, total=total, failed=to_redo)


def _was(count: int) -> str:
    return "was" if count == 1 else "were"


def with_results(ending: Ending, results: Mapping[int, str] | None, redone: Run | None) -> Ending:
    """`results` are its items' by position, or None if they are too large. `redone` has those of the rest."""
    total = ending.total or 0
    if results is not None and not (redone and (redone.reason or "").endswith(_TOO_LARGE)):
        earlier = json.loads(redone.result) if redone and redone.result else []
        if total and not (results or earlier):
            return ending
        if total <= MAX_RESULT:
            values = earlier + [None] * (total - len(earlier))
            for position, text in results.items():
                values[position] = json.loads(text)
            listed = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
            if len(listed.encode()) <= MAX_RESULT:
                return replace(ending, result=listed)
    return replace(ending, reason="; ".join(filter(None, (ending.reason, _TOO_LARGE))))
