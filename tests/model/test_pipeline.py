"""When a join is decided, and how."""

from itertools import permutations

import pytest

from cronce.model.graph import Graph
from cronce.model.lock import Follower
from cronce.model.origin import Origin
from cronce.model.pipeline import Step, begin, continued, joins, new_joins, noted, settled
from cronce.model.pipeline_view import StepView, View, stand_in
from cronce.model.run import Kind, RunState, slot_work
from tests.model.builders import at, spec

DIAMOND = {"root": None, "a": "root", "b": "root", "join": ["a", "b"]}
TWO_ROOTS = {"a": None, "b": None, "join": ["a", "b"]}


def graph_of(parents, **when):
    return Graph(
        Follower(job, job, spec(None, after=after, when=when.get(job, "success")))
        for job, after in parents.items()
    )


class Play:
    """A pipeline that is told of one end after another, and keeps every decision about a join."""

    def __init__(self, parents, first, *, task=None, unused=(), **when):
        self.graph, self.unused, self.decided = graph_of(parents, **when), unused, []
        self.pipeline = begin(Origin(first, task or slot_work(first, at(60)), at(60)), self.graph, at(60))
        self.note()

    def note(self, *ended, redone=()):
        before = self.pipeline
        self.pipeline = settled(noted(before, ended), self.graph, lambda f: f.job not in self.unused, redone)
        self.decided += [
            (job, step.reason or step.state) for job, step in new_joins(before, self.pipeline).items()
        ]
        return self

    def end(self, job, state="succeeded", attempt=1, **options):
        return self.note((job, Step(self.pipeline.steps[job].work, RunState(state), attempt)), **options)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (("succeeded", "succeeded"), {"success", "always"}),
        (("succeeded", "failed"), {"failure", "always"}),
        (("timed_out", None), {"failure", "always"}),
        (("lost", "skipped"), {"failure", "always"}),
        (("succeeded", "cancelled"), {"always"}),
        (("succeeded", "skipped"), set()),
        (("succeeded", "missed"), set()),
        (("succeeded", None), set()),
        ((None, None), set()),
    ],
)
def test_what_each_when_needs(states, expected):
    parents = [state and Step("work", RunState(state), int(state != "missed")) for state in states]
    assert {when for when in ("success", "failure", "always") if joins(when, parents)} == expected


def test_a_join_is_decided_by_its_last_parent_under_one_id_in_any_order():
    works = set()
    for first, last in permutations("ab"):
        play = Play(DIAMOND, "root").end("root").end(first)
        assert (play.decided, play.pipeline.undecided) == ([], ("join",))
        assert play.end(last).end(last).end(first).end("root").decided == [("join", "running")]
        works.add(play.pipeline.steps["join"].work)
        assert not play.end("join").pipeline.is_open
    assert len(works) == 1


def test_roots_join_by_slot_and_a_trigger_joins_with_nothing():
    assert Play(TWO_ROOTS, "a").pipeline.id == Play(TWO_ROOTS, "b").pipeline.id
    assert Play(TWO_ROOTS, "a").end("a").decided == []
    assert Play(TWO_ROOTS, "a", task="task").end("a").decided == [("join", "b did not run")]


def test_a_failure_far_above_decides_every_join_below_and_is_named():
    parents = DIAMOND | {"load": "join", "last": ["load", "b"], "tidy": ["a", "b", "load"]}
    play = Play(parents, "root", tidy="failure").end("root").end("a", "failed").end("b")
    assert dict(play.decided) == {
        "join": "a failed",
        "last": "load did not run, since join was skipped",
        "tidy": "running",
    }


def test_a_retried_root_runs_its_join_once_more_and_only_after_both_branches():
    play = Play(DIAMOND, "root", join="always").end("root").end("a").end("b").end("join")
    old_b = "b", play.pipeline.steps["b"]
    play.end("root", attempt=2).end("a").note(old_b)
    assert len(play.decided) == 1
    assert play.end("b").decided == [("join", "running")] * 2


def test_a_retry_carries_on_through_the_join_that_it_held_up():
    play = Play(TWO_ROOTS, "a").end("a", "failed").end("b").end("a", attempt=2).end("a", "failed")
    assert play.decided == [("join", "a failed"), ("join", "running")]


def test_a_join_waits_for_a_parent_that_is_to_run_again():
    play = Play(TWO_ROOTS, "a").end("a").end("b").end("join").end("a", attempt=2, redone={"b"})
    assert (len(play.decided), play.pipeline.is_open) == (1, True)
    assert len(play.end("b", attempt=2).decided) == 2


def test_an_edit_of_a_join_that_was_decided_does_not_run_it_again():
    play = Play(DIAMOND, "root").end("root").end("a").end("b")
    play.graph = graph_of(DIAMOND | {"join": ["b", "a", "root"]}, join="always")
    assert len(play.note().decided) == 1


@pytest.mark.parametrize(
    "edited", [{"b": None, "c": None, "join": ["b", "c"]}, TWO_ROOTS | {"0": None, "join": ["0", "a", "b"]}]
)
def test_nor_does_taking_a_root_away_or_adding_one(edited):
    play = Play(TWO_ROOTS | {"c": None, "join": ["a", "b", "c"]}, "a").end("a").end("b").end("c")
    stored, play.graph = dict.fromkeys(play.pipeline.starts.values(), play.pipeline), graph_of(edited)
    assert (
        continued(begin(Origin("b", slot_work("b", at(60)), at(60)), play.graph, at(99)), stored)
        is play.pipeline
    )
    play.note()
    if "0" in edited:
        play.note(("0", Step(play.pipeline.steps["0"].work, None)))
    assert (len(play.end("join", "failed").decided), play.pipeline.steps["join"].state) == (1, "failed")


def test_always_takes_a_parent_that_was_cancelled_while_it_waited():
    assert Play(TWO_ROOTS, "a", join="always").end("a").end("b", "cancelled", 0).decided == [
        ("join", "running")
    ]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ({"root": "failed", "mid": "succeeded", "load": "succeeded"}, "succeeded"),
        ({"root": "succeeded", "mid": "succeeded", "load": "failed"}, "failed"),
        ({"other": "failed", "mid": "succeeded", "load": "skipped"}, "failed"),
        ({"other": "succeeded", "mid": "succeeded", "load": "skipped"}, "succeeded"),
        ({"root": "succeeded", "mid": "running"}, "running"),
        ({"root": "running"}, "running"),
        ({"root": "failed"}, "cancelled"),
    ],
)
def test_what_follows_a_step_is_good_only_if_the_step_is_in_sight(steps, expected):
    parents = {"mid": ("root",), "load": ("mid",)}
    runs = {
        job: stand_in(Origin(job, job, at(0)), Kind.SLOT, RunState(state)) for job, state in steps.items()
    }
    view = View(
        tuple(
            StepView(j, run, is_open=run.state == "running", parents=parents.get(j, ()))
            for j, run in runs.items()
        )
    )
    assert view.after("mid") == expected


def test_a_parent_that_is_not_in_use_is_not_waited_for():
    assert Play(DIAMOND, "root", unused={"b"}).end("root").end("a").decided == [("join", "b did not run")]


def test_a_step_that_ends_before_its_root_is_noted_is_kept():
    a = "a", Play(DIAMOND, "root").end("root").end("a").pipeline.steps["a"]
    play = Play(DIAMOND, "root").note((a[0], Step(a[1].work, RunState.SUCCEEDED, 1)))
    assert play.end("root").end("b").decided == [("join", "running")]


def test_roots_are_beside_each_other_by_way_of_a_third():
    graph = graph_of(TWO_ROOTS | {"c": None, "below-c": "c", "other": ["b", "below-c"], "alone": None})
    assert [graph.roots_beside(job) for job in ("a", "alone", "join", "unknown")] == [["b", "c"], [], [], []]


def test_a_cycle_among_the_locks_ends():
    assert graph_of({"root": None, "x": ["root", "y"], "y": "x"}).below(["root"]) == ["root"]


@pytest.mark.parametrize("work", ["task-7", "a.b@19700101T000100Z"])
def test_an_origin_survives_as_text(work):
    origin = Origin("a.b", work, at(60))
    assert Origin.of(origin.text, at(60)) == origin
