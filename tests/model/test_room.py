"""How much of a node a queue may have."""

import pytest

from cronce.model.room import Briskness, Tenants, Use, even_share, may_wait_claimed, room_for_queue
from tests.model.builders import spec


@pytest.mark.parametrize(
    ("limit", "tenants", "use", "room"),
    [
        (64, Tenants(0, 0), Use(64), 64),
        (64, Tenants(1, 0), Use(64), 63),
        (64, Tenants(1, 0), Use(63, unprompted_runs=1), 63),
        (64, Tenants(1, 0), Use(1, task_calls=63, its_calls=63), 0),
        (64, Tenants(0, 2), Use(64), 62),
        (64, Tenants(1000, 1000), Use(64), 40),
        (1, Tenants(5, 5), Use(1), 1),
        (2, Tenants(5, 5), Use(2), 1),
        (2, Tenants(5, 5), Use(1, task_calls=1), 0),
    ],
)
def test_a_queue_leaves_places_only_for_jobs_that_exist(limit, tenants, use, room):
    assert room_for_queue(limit, tenants, use) == room


@pytest.mark.parametrize(
    ("use", "room"),
    [
        (Use(24, task_calls=40), 1),
        (Use(24, task_calls=40, its_calls=1), 0),
        (Use(8, task_calls=56), 0),
        (Use(1, unprompted_runs=63), 1),
        (Use(0, unprompted_runs=64), 0),
    ],
)
def test_a_first_call_may_dip_into_what_is_kept_but_many_queues_cannot_use_it_up(use, room):
    assert room_for_queue(64, Tenants(100, 100), use) == room


@pytest.mark.parametrize(
    ("demands", "share"),
    [([64], 64), ([64, 64], 32), ([64, *[1] * 7], 57), ([64, 64, 4], 30), ([64] * 200, 1), ([1, 2], 63)],
)
def test_queues_that_can_use_few_places_leave_the_rest(demands, share):
    assert even_share(64, demands) == share


def test_only_a_task_that_would_run_again_after_a_loss_is_claimed_ahead():
    assert may_wait_claimed(spec()) and may_wait_claimed(spec(on_lost="rerun"))
    assert not may_wait_claimed(spec(on_lost="record"))


def test_briskness_follows_the_rate_of_late_and_fades():
    steady = Briskness()
    for tick in range(1000):
        steady = steady.after(10, tick / 100)
    assert steady.expected(10) == pytest.approx(750, rel=0.02)
    assert steady.expected(15) < 1
