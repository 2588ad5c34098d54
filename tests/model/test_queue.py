"""Which ready tasks a node takes. It is the first of two nodes, it is 100, and its patience is 1 s."""

import pytest

from cronce.model.queue import choose, free_seats, in_batches
from cronce.model.run import Kind
from cronce.model.task import Candidate
from tests.model.builders import at


def ready(name, since=100, turn=0, kind=Kind.MESSAGE, solo=False):
    return Candidate(name, at(since), turn, kind, solo)


def chosen(*tasks, now=100, **options):
    choice = choose(tasks, (0, 2), 1, now, **options)
    return "".join(task.id for task in choice.to_claim), choice


@pytest.mark.parametrize(
    ("tasks", "taken", "look_again_in"),
    [
        ([], "", None),
        ([ready("a"), ready("b", turn=2)], "ab", None),
        ([ready("a", 99.25, turn=1), ready("b", turn=1)], "", 0.25),
        ([ready("a", 99, turn=1), ready("b")], "ba", None),
        ([ready("a"), ready("b", 103), ready("c", 104)], "a", 3),
    ],
)
def test_a_node_takes_what_is_due_in_its_turn_and_then_what_was_left_lying(tasks, taken, look_again_in):
    names, choice = chosen(*tasks)
    assert (names, choice.look_again_in) == (taken, look_again_in)


def test_what_was_left_lying_goes_before_its_own_by_priority():
    lying = ready("a", 99, turn=1)
    assert chosen(lying._replace(priority=1), ready("b"))[0] == "ab"


def test_in_a_backlog_patience_counts_from_first_sight():
    old = ready("a", 0, turn=1)
    names, first = chosen(old, sighted={"gone": 50})
    assert (names, first.sighted, first.look_again_in) == ("", {"a": 100}, 1)
    assert chosen(old, now=100.5, sighted=first.sighted)[1].sighted == {"a": 100}
    assert chosen(old, now=101, sighted=first.sighted)[0] == "a"


def test_messages_that_need_the_lock_are_sent_to_it_in_any_turn_and_items_are_not():
    names, choice = chosen(ready("a", turn=1), ready("b", kind=Kind.ITEM), ready("c", 101), needs_lock=True)
    assert (names, choice.for_the_lock) == ("b", ["a"])


@pytest.mark.parametrize(
    ("limit", "taken", "most", "expected"),
    [(3, (), 9, [0, 1, 2]), (3, (1,), 9, [0, 2]), (3, (), 1, [0]), (2, (5,), 9, [0]), (1, (4, 5), 9, [])],
)
def test_no_more_seats_are_offered_than_max_parallel_leaves_even_after_it_is_lowered(
    limit, taken, most, expected
):
    assert free_seats(limit, taken, most) == expected


@pytest.mark.parametrize(
    ("second", "size", "expected"),
    [
        ({}, 1, "a b c d"),
        ({}, 3, "abc d"),
        ({"solo": True}, 2, "ac b d"),
        ({"kind": Kind.ITEM}, 9, "acd b"),
    ],
)
def test_only_messages_that_have_not_been_in_a_failed_call_share_one(second, size, expected):
    tasks = [ready("a"), ready("b", **second), ready("c"), ready("d")]
    assert " ".join(map("".join, in_batches(tasks, size))) == expected
