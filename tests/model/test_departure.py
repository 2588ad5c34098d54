"""Which losses belong to a node's last departure."""

import pytest

from cronce.model.departure import WITH_ITS_NODE, Departure, Loss, departures
from tests.model.builders import at, lease

CUT_OFF = "its node could not renew its lease in time"


def loss(size, claimed, written_off, reason="a died or lost its lease"):
    return Loss("a", size, at(claimed), at(claimed), at(written_off), reason)


@pytest.mark.parametrize(
    ("losses", "lost", "since"),
    [
        ([], 0, None),
        ([loss(1000, 10, 101), loss(5, 5, 102), loss(2, 20, None)], 1007, 5),
        ([loss(3, 10, 50, CUT_OFF), loss(1, 60, 136, CUT_OFF)], 1, 60),
        ([loss(2, 10, 99, "its node was shut down")], 2, 10),
    ],
)
def test_a_node_that_was_seen_to_leave_lost_what_its_last_lease_held(losses, lost, since):
    assert departures({"a": lease(renewed_at=100)}, losses) == [Departure("a", at(100), lost, at(since))]


def test_of_a_node_that_nobody_saw_leave_an_earlier_life_does_not_count():
    losses = [loss(7, 10, 20), loss(2, 30, 50), loss(1, 40, 51), loss(1, 35, None)]
    assert departures({}, losses) == [Departure("a", at(50), 4, at(30))]


@pytest.mark.parametrize(
    ("reason", "counts"),
    [
        ("a died or lost its lease", True),
        (CUT_OFF, True),
        ("its node was shut down", True),
        ("its node was sick, and gave up its lease (completion: stuck)", True),
        ("a died, left or lost its lease before it started", False),
        ("a was drained or stopped before it started", False),
        (f"not started: {CUT_OFF}", False),
        ("it did not start: no room", False),
        ("its node lost track of it", False),
    ],
)
def test_not_every_lost_run_went_with_its_node(reason, counts):
    assert bool(WITH_ITS_NODE.search(reason)) is counts
