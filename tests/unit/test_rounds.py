"""Which alerts are sent now, and to whom."""

import pytest

from cronce.model.alert import Alert, AlertEvent, Delivery
from cronce.node.alerts.rounds import errands, has_room, next_try
from tests.model.builders import at

URLS = {"job": ["json://a", "json://b"], "other": ["json://a"]}


def delivery(name, job="job", tries=0, delivered=(), due=0):
    return Delivery(Alert(name, job, AlertEvent.FAILURE, None, None), at(0), at(due), tries, delivered)


@pytest.mark.parametrize(
    ("unsent", "expected"),
    [
        ([delivery("1"), delivery("2")], [("1", "ab")]),
        ([delivery("1", delivered=(0,), due=99), delivery("2")], [("2", "a")]),
        ([delivery("1", tries=3), delivery("2", "other", due=5)], [("2", "a"), ("1", "ab")]),
        ([delivery("1", delivered=(0, 1))], [("1", "")]),
        ([delivery("1", "undeclared")], []),
    ],
)
def test_each_receiver_gets_a_jobs_alerts_in_order_and_news_goes_before_retries(unsent, expected):
    found = errands(unsent, URLS, at(10))
    assert [(e.delivery.alert.id, "".join(r.url[-1] for r in sorted(e.in_turn))) for e in found] == expected


@pytest.mark.parametrize(
    ("of_url", "in_all", "room"),
    [(3, 63, True), (4, 4, False), (1, 64, False), (0, 255, True), (0, 256, False)],
)
def test_threads_that_hang_are_bounded_and_leave_room_for_other_receivers(of_url, in_all, room):
    assert has_room(of_url, in_all) == room


@pytest.mark.parametrize(
    ("tries", "failed", "now", "expected"),
    [(1, True, 10, 12), (99, True, 10, 310), (5, False, 10, 10), (5, True, 86400, None)],
)
def test_only_a_failure_causes_a_pause_and_only_for_a_day(tries, failed, now, expected):
    assert next_try(delivery("1", tries=tries), failed=failed, now=at(now)) == at(expected)
