"""What each job's cell says in one run of a pipeline."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from cronce.model.origin import Origin
from cronce.model.pipeline_shape import Shape, Stage, connected
from cronce.model.pipeline_sheet import sheet, worth_showing
from cronce.model.pipeline_view import StepView, View
from cronce.model.pipeline_walk import Walk
from cronce.model.run import Kind, Run, RunState

SLOT = datetime(2027, 3, 1, tzinfo=UTC)
ORIGIN = Origin("a", "a", SLOT)
SHAPE = Shape.of(
    stage._replace(definition="digest")
    for stage in (
        Stage("a"),
        Stage("b", ("a",)),
        Stage("c", ("a",), "failure"),
        Stage("j", ("b", "c"), "always"),
    )
)


def step(job, word, **fields):
    """`passed` is skipped without an attempt, and `again` waits after a failure."""
    state = RunState({"passed": "skipped", "again": "failed"}.get(word, word))
    attempt = int(word not in ("passed", "missed"))
    run = Run(
        id=f"{job}.1", job=job, state=state, slot=SLOT, recorded_at=SLOT, kind=Kind.SLOT, attempt=attempt
    )
    return StepView(job, replace(run, **fields), True, word in ("running", "again"), word == "again")


def view(text, **flags):
    return View(tuple(step(*word.split("=")) for word in text.split()), **flags)


@pytest.mark.parametrize(
    ("steps", "flags", "whole", "cells"),
    [
        ("a=running", {}, "running", "running not_yet not_yet not_yet"),
        ("a=again", {}, "running", "waiting not_yet not_yet not_yet"),
        ("a=succeeded b=running", {}, "running", "succeeded running not_reached not_yet"),
        ("a=failed c=succeeded j=passed", {}, "failed", "failed not_reached succeeded skipped"),
        ("a=succeeded b=again j=passed", {}, "running", "succeeded waiting not_reached not_yet"),
        ("a=succeeded b=lost", {"is_deciding": True}, "running", "succeeded lost not_reached not_yet"),
        ("a=passed j=passed", {}, "skipped", "skipped not_reached not_reached skipped"),
        ("a=skipped", {}, "skipped", "skipped not_reached not_reached not_run"),
        ("a=missed j=passed", {}, "missed", "missed not_reached not_reached skipped"),
        ("a=cancelled", {}, "cancelled", "cancelled not_reached not_reached not_run"),
        ("a=succeeded", {}, "succeeded", "succeeded not_run not_reached not_run"),
        ("a=succeeded", {"is_partial": True}, "unknown", "succeeded unknown not_reached unknown"),
        ("a=failed", {"is_partial": True}, "failed", "failed not_reached unknown unknown"),
    ],
)
def test_what_has_not_run_is_never_shown_as_fine(steps, flags, whole, cells):
    found = sheet(SHAPE, ORIGIN, view(steps, **flags))
    assert (found.state, [cell.state for cell in found.cells.values()]) == (whole, cells.split())


@pytest.mark.parametrize(
    ("seen", "can"),
    [
        *((step("a", word), True) for word in ("failed", "timed_out", "lost", "cancelled", "missed")),
        *((step("a", word), False) for word in ("succeeded", "running", "again", "passed")),
        (step("a", "missed", count=2), False),
        (step("a", "failed", total=3, failed=1), True),
        (step("gone", "failed"), False),
        (replace(step("a", "cancelled"), is_recorded=False), False),
    ],
)
def test_only_what_went_wrong_and_can_run_again_is_offered_a_retry(seen, can):
    assert sheet(SHAPE, ORIGIN, View((seen,))).cells[seen.job].can_retry is can


def test_pipelines_are_the_connected_groups_by_their_first_root():
    stages = [Stage("b", ("z",)), Stage("j", ("x", "m")), Stage("k", ("x",)), Stage("alone")]
    assert [list(Shape.of(group).stages) for group in connected(stages)] == [["m", "x", "j", "k"], ["z", "b"]]


def test_among_many_parents_the_one_that_failed_is_shown():
    parents = tuple(f"p{number:03}" for number in range(500))
    shape = Shape.of([Stage("join", parents)])
    steps = tuple(step(job, "failed" if job == "p400" else "succeeded") for job in parents)
    found = sheet(shape, Origin("p000", "p000", SLOT), View(steps))
    assert worth_showing(shape.stages, [found], None)[-2:] == ["p400", "join"]


@pytest.mark.parametrize(("most", "read", "is_partial"), [(None, 3, False), (3, 3, False), (2, 2, True)])
def test_a_walk_that_is_cut_short_says_so(most, read, is_partial):
    walk = Walk({"a": "a"}, SLOT, None, most)
    while walk.level:
        walk.see({of: step(of.job, "succeeded") for of in walk.level})
        walk.follow({"a.1": {"b": "b", "c": "c"}})
    assert (len(walk.view(None).steps), walk.view(None).is_partial) == (read, is_partial)
