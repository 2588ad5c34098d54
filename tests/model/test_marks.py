"""A job has every mark that is true of it."""

import pytest

from cronce.model.lock import Status
from cronce.model.marks import Circumstances, Mark, Traits, marks_of, place_of
from cronce.model.outlook import Hindrance

RUNS, WAITS = {"status": Status.RUNNING}, {"status": Status.WAITING}
FANS_OUT = WAITS | {"waits_for_items": True}
UNDECLARED = {"hindrance": Hindrance.UNDECLARED}


@pytest.mark.parametrize(
    ("traits", "around", "marks"),
    [
        ({}, {}, "ok"),
        (RUNS | {"failing": True, "paused": True}, {}, "failing running paused"),
        ({"failing": True, "late": True, "cancelled": True}, {}, "failing late cancelled"),
        ({"cancelled": True}, {}, "cancelled"),
        ({}, UNDECLARED, "stranded"),
        ({"enabled": False}, {}, "disabled"),
        ({"enabled": False}, UNDECLARED, "stranded disabled"),
        ({}, {"running": 2}, "running"),
        ({}, {"running": 2, "has_waiting_tasks": True}, "running waiting"),
        (WAITS, {}, "waiting"),
        (WAITS, {"running": 1}, "running waiting"),
        (FANS_OUT, {"running": 1}, "running"),
        (FANS_OUT, {}, "waiting"),
        (RUNS, {"is_interrupted": True, "hindrance": Hindrance.NO_NODE}, "stranded waiting"),
    ],
)
def test_a_job_has_every_mark_that_is_true_of_it(traits, around, marks):
    assert marks_of(Traits(**traits), Circumstances(**around)) == tuple(marks.split())


def test_the_gravest_mark_places_a_job_unless_it_is_switched_off():
    order = ["failing paused", "late", "stranded", "running disabled", "paused", "ok", "failing disabled"]
    places = [place_of([Mark(word) for word in marks.split()]) for marks in order]
    assert places == sorted(set(places))
