"""Work that an edit has overtaken: nothing runs as another kind of job than the one that it began as."""

from cronce.model.claim import Attempt
from cronce.model.lock import LockHead
from cronce.model.spec import Spec

LOST_FOR_EACH = "the job's definition changed: it no longer has `for_each`"
GAINED_FOR_EACH = "the job's definition changed: it now has `for_each`"
LOST_EACH_NODE = "the job's definition changed: it no longer has `each_node`"
GAINED_EACH_NODE = "the job's definition changed: it now has `each_node`"
REASONS = (LOST_FOR_EACH, GAINED_FOR_EACH, LOST_EACH_NODE, GAINED_EACH_NODE)


def misfit(attempt: Attempt, spec: Spec) -> str | None:
    """Why a run under a lock cannot go on as the job is now."""
    if attempt.inputs.suits_any_job:
        return None
    if attempt.each_node != spec.each_node:
        return LOST_EACH_NODE if attempt.each_node else GAINED_EACH_NODE
    if attempt.fans_out == spec.fans_out:
        return None
    return LOST_FOR_EACH if attempt.fans_out else GAINED_FOR_EACH


def may_claim_items(lock: LockHead, spec: Spec) -> bool:
    if (fan_out := lock.fan_out) is None:
        return spec.fans_out
    fits = spec.fans_out and fan_out.each_node == spec.each_node
    return not fan_out.halted and (fits or fan_out.suits_any_job)
