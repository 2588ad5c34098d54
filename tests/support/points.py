"""Named points of the protocol, at which a proxy can hold a node up or lose its reply.

Cronce itself has no trace of them. `python -m tests.support.points start …` is a node whose requests
carry the names of the points that they are sent at, as MongoDB's `comment`.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import NamedTuple
from unittest.mock import patch

from pymongo.asynchronous.collection import AsyncCollection

from cronce.model.lock_transitions import Release
from cronce.model.run import Ending, Kind, RunState
from cronce.store import upgrade
from cronce.store.app_schedules import AppSchedules
from cronce.store.doorbell import Doorbell
from cronce.store.groups import Groups
from cronce.store.items import Items
from cronce.store.joins import Joins
from cronce.store.leases import Leases
from cronce.store.locks import Locks
from cronce.store.rates import Rates
from cronce.store.runs import Runs
from cronce.store.tasks import Tasks
from cronce.store.verdicts import Verdicts

COMMAND = [sys.executable, "-m", __spec__.name]

_WRITES = (
    "insert_one",
    "insert_many",
    "replace_one",
    "update_one",
    "update_many",
    "bulk_write",
    "find_one_and_update",
)
_READS = ("find", "watch")


class At(NamedTuple):
    owner: object
    function: str
    when: Callable[[list], bool] | None = None
    """Of the function's first argument."""
    requests: tuple[str, ...] = _WRITES


def _any_ending(test: Callable[[Ending], bool]) -> Callable[[list], bool]:
    return lambda attempts: any(isinstance(each.outcome, Ending) and test(each.outcome) for each in attempts)


class Point(Enum):
    # A slot, in the order in which it passes them.
    READ_LOCKS = At(Locks, "heads", requests=_READS)
    CLAIM = At(Locks, "claim_slot")
    ANNOUNCE = At(Runs, "announce")
    OUTCOME = At(Runs, "finish")
    ADD_FOLLOWER = At(Tasks, "add", lambda moves: moves[0].kind is Kind.FOLLOWER)
    RELEASE = At(Locks, "release")
    LAST_RELEASE = At(Locks, "release", lambda pairs: any(isinstance(move, Release) for _, move in pairs))

    # A slot that does not run.
    PASS_OVER = At(Locks, "pass_over")
    RECORD_PASSED = At(Runs, "record_passed")
    GROW_PASSED = At(Runs, "record_passed", requests=("bulk_write",))
    CLEAR_OWED = At(Locks, "clear_owed")

    # A burst.
    CLAIM_BATCH = At(Locks, "claim_slots")
    RESERVE = At(Locks, "reserve")
    LOOK_FOR_OBJECTIONS = At(Locks, "objections", requests=_READS)
    VERDICT = At(Verdicts, "propose")

    # Tasks and fan-outs.
    LISTEN = At(Doorbell, "listen", requests=_READS)
    READ_TASK = At(Tasks, "get", requests=_READS)
    PROMOTE = At(Groups, "promote")
    CLAIM_FOR_TASK = At(Locks, "claim_for_task")
    CLAIM_TASKS = At(Tasks, "claim")
    HAND_BACK_TASKS = At(Tasks, "hand_back")
    PUT_BACK = At(Tasks, "put_back")
    ADD_LATER_ITEMS = At(Tasks, "add", lambda moves: bool(moves[0].item and moves[0].item.position))
    RELEASE_ITEMS = At(Items, "release_some")
    FAN_OUT_OUTCOME = At(Runs, "finish", _any_ending(lambda ending: ending.total is not None))

    # The end of a join's parent, after its outcome.
    NOTE_STEP = At(Joins, "save")
    RECORD_SKIPPED_JOIN = At(Runs, "record_skipped_joins")
    CLOSE_PIPELINE = At(Joins, "close")
    END_TASK = At(Tasks, "end")

    # With `overlap: allow`.
    ADD_SLOT_TASK = At(Tasks, "add", lambda moves: moves[0].kind is Kind.SLOT)

    # An application's schedule.
    DECIDE_SCHEDULES = At(AppSchedules, "decide")
    ADD_FIRING = At(Tasks, "add_claimed")
    SETTLE_SCHEDULES = At(AppSchedules, "settle")

    # A rate limit.
    TAKE_STARTS = At(Rates, "take")
    CONFIRM_STARTS = At(Rates, "confirm")

    # The rest.
    CLAIM_WAITING = At(Locks, "claim_waiting")
    RENEW_LEASE = At(Leases, "renew")
    WRITE_OFF = At(Runs, "finish", _any_ending(lambda ending: ending.state is RunState.LOST))
    BEGIN_RAISING = At(upgrade, "_begin")
    SETTLE_RAISING = At(upgrade, "_settle")


_within: ContextVar[tuple[Point, ...]] = ContextVar("within", default=())


@contextmanager
def marked() -> Iterator[None]:
    """Meanwhile, the requests of this process name their points."""
    with ExitStack() as patches:
        for point in Point:
            owner, name = point.value.owner, point.value.function
            patches.enter_context(patch.object(owner, name, _entering(point, getattr(owner, name))))
        for name in (*_WRITES, *_READS):
            patches.enter_context(patch.object(AsyncCollection, name, _naming(name)))
        yield


def _entering(point: Point, function: Callable) -> Callable:
    assert inspect.iscoroutinefunction(function), point

    @functools.wraps(function)
    async def enter(*arguments, **options):
        # The argument after `self` is a list wherever there is a `when`.
        when = point.value.when
        if when and not (arguments[1] and when(arguments[1])):
            return await function(*arguments, **options)
        earlier = _within.set((*_within.get(), point))
        try:
            return await function(*arguments, **options)
        finally:
            _within.reset(earlier)

    return enter


def _naming(request: str) -> Callable:
    send = getattr(AsyncCollection, request)

    def name_and_send(*arguments, **options):
        if names := [point.name for point in _within.get() if request in point.value.requests]:
            options["comment"] = {"points": names}
        return send(*arguments, **options)

    return name_and_send


if __name__ == "__main__":
    from cronce.cli.main import main

    with marked():
        main()
