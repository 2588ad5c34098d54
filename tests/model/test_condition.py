"""Late, failing and silent. The job appeared at 0, and should succeed every 100 s."""

import pytest

from cronce.model.condition import condition_of, is_late, is_silent
from cronce.model.lock import Status
from tests.model.builders import at, health, lease, lock, spec

WATCHED = spec(expect_success_every=100)


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({}, 100),
        ({"last_success_at": 50}, 150),
        ({"resumed_at": 70}, 170),
        ({"last_success_at": 50, "resumed_at": 70}, 170),
        ({"last_success_at": 90, "resumed_at": 70}, 190),
    ],
)
def test_late_counts_from_the_last_success_the_first_appearance_or_the_end_of_a_pause(fields, limit):
    assert [is_late(WATCHED, health(**fields), at(now)) for now in (limit, limit + 0.001)] == [False, True]


@pytest.mark.parametrize(
    ("keys", "paused"),
    [(spec(), False), (WATCHED, True), (spec(expect_success_every=100, enabled=False), False)],
)
def test_a_job_that_is_unwatched_paused_or_disabled_is_never_late(keys, paused):
    assert not is_late(keys, health(paused=paused), at(10**6))


@pytest.mark.parametrize(
    ("keys", "failing_since", "status", "paused", "expected"),
    [
        (spec(enabled=False), 1, "running", True, "disabled"),
        (WATCHED, 1, "running", False, "failing"),
        (spec(), 1, "idle", True, "failing"),
        (WATCHED, None, "running", False, "late"),
        (WATCHED, None, "running", True, "running"),
        (WATCHED, None, "waiting", True, "waiting"),
        (WATCHED, None, "idle", True, "paused"),
        (spec(), None, "idle", False, "ok"),
    ],
)
def test_a_job_is_shown_by_the_condition_that_matters_most(keys, failing_since, status, paused, expected):
    state = health(failing_since=failing_since, paused=paused)
    assert (
        condition_of(lock(spec=keys, health=state, status=Status(status), paused=paused), at(500)) == expected
    )


@pytest.mark.parametrize(
    ("seconds", "at_least", "limit"), [(100, 0, 35), (100, 2, 35), (4, 0, 1.4), (4, 2, 2)]
)
def test_a_node_is_silent_after_about_a_third_of_its_lease(seconds, at_least, limit):
    moments = (at(limit - 0.01), at(limit + 0.01))
    assert [is_silent(lease(seconds=seconds), now, at_least) for now in moments] == [False, True]
