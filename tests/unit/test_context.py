"""What a job's own unit tests build: a `Context`, a `Parent` and the three exceptions."""

import pickle
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from cronce import Context, CronceError, Fail, Parent, Retry, Skip

SLOT = datetime(2027, 3, 1, 23, tzinfo=UTC)
LOCAL = SLOT.astimezone(ZoneInfo("Asia/Tokyo"))
A, B, C = (Parent(job=name, result=name) for name in "abc")


class Throttled(Retry):
    def __init__(self):
        super().__init__("slow down", after=60)


class TestContext:
    def test_every_field_has_a_default(self):
        ctx = Context(payload=1)
        assert (ctx.payload, ctx.parent, ctx.parents, ctx.key) == (1, None, {}, None)
        assert ctx.local_slot == ctx.slot
        assert abs(datetime.now(UTC) - ctx.slot) < timedelta(minutes=1)
        assert Context(parent=Parent(result=2)).parents["parent"]["result"] == 2

    def test_the_slots_follow_each_other(self):
        ctx, day = Context(local_slot=LOCAL), timedelta(days=1)
        assert (ctx.slot.isoformat(), ctx.local_slot.day) == (SLOT.isoformat(), 2)
        assert replace(ctx, slot=SLOT + day).local_slot.isoformat() == (LOCAL + day).isoformat()
        assert replace(ctx, local_slot=LOCAL + day).slot == SLOT + day

    def test_the_parents_follow_each_other(self):
        ctx = Context(parents={"a": A, "b": B})
        assert (ctx.parent, Context(parent=A).parents) == (A, {"a": A})
        assert replace(ctx, payload=1).parents == ctx.parents
        assert list(replace(ctx, parent=C).parents.values()) == [C, B]
        assert replace(ctx, parents={"c": C}).parent == C
        assert (replace(ctx, parent=None).parents, replace(ctx, parents={}).parent) == ({}, None)

    @pytest.mark.parametrize("slot", [SLOT, SLOT.replace(tzinfo=None), None])
    def test_one_that_was_built_for_release_1_works_as_it_did(self, slot):
        ctx = Context(job="report", run_id="r", node="n", slot=slot)
        assert len({ctx, replace(ctx), pickle.loads(pickle.dumps(ctx)), Context(**asdict(ctx))}) == 1
        assert (ctx.slot, ctx.local_slot) == (slot, slot)
        assert replace(ctx, parent={"job": "a"}).parent["job"] == "a"

    def test_the_pickled_state_of_release_1_gets_the_new_fields(self):
        parent, ctx = Parent.__new__(Parent), Context.__new__(Context)
        parent.__setstate__(["r", "a", "failed", None, {}, []])
        ctx.__setstate__(["report", "r", "n", SLOT, 1, 0, None, None, None, None, parent])
        assert (ctx.local_slot, ctx.key, ctx.parents["a"].result) == (SLOT, None, None)


class TestExceptions:
    @pytest.mark.parametrize("error", [Skip(), Fail("why"), Retry(), Retry("why", after=3), Throttled()])
    def test_they_survive_pickling_and_a_handler_for_the_client_s_errors(self, error):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
        assert not isinstance(error, CronceError)

    def test_a_delay_is_in_seconds(self):
        errors = [Retry(), Retry(after=0), Retry(after=timedelta(minutes=1)), Retry(30)]
        assert [error.after for error in errors] == [None, 0, 60, 30]

    @pytest.mark.parametrize("after", [-1, float("nan"), float("inf"), 10**400, timedelta.max, "30", True])
    def test_a_bad_delay_is_refused(self, after):
        with pytest.raises((TypeError, ValueError), match=r"`after` of cronce\.Retry must be"):
            Retry(after=after)
