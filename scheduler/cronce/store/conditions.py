"""`model.condition.condition_of` as an expression, so that MongoDB can sort and count many jobs by it."""

from datetime import datetime

from cronce.model.condition import Condition
from cronce.model.lock import Status
from cronce.store.connection import Doc
from cronce.text import utc


def condition_at(now: datetime) -> Doc:
    first_slot = {"$add": [utc(0), {"$multiply": ["$spec.first_slot", 1000]}]}
    watched_since = {"$max": ["$created_at", "$last_success_at", "$last_skip_at", "$resumed_at", first_slot]}
    expected_by = {"$add": [watched_since, {"$multiply": ["$spec.expect_success_every", 1000]}]}
    late = ["$spec.expect_success_every", {"$not": "$paused"}, {"$lt": [expected_by, now]}]
    cases = {
        Condition.DISABLED: {"$eq": ["$spec.enabled", False]},
        Condition.FAILING: "$failing_since",
        Condition.LATE: {"$and": late},
        Condition.RUNNING: {"$eq": ["$status", Status.RUNNING]},
        Condition.WAITING: {"$eq": ["$status", Status.WAITING]},
        Condition.PAUSED: "$paused",
    }
    branches = [{"case": case, "then": condition} for condition, case in cases.items()]
    return {"$switch": {"branches": branches, "default": Condition.OK}}
