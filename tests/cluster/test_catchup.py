"""Slots that came while no node was running."""

import time
from datetime import timedelta

import pytest

from tests.support.history import assert_promises_kept, backdate
from tests.support.points import Point
from tests.support.waiting import wait_for

HOUR, DAY = 3600, 86400


def history(cluster, job):
    return [(run["state"], run["count"]) for run in cluster.runs(job)]


def test_after_a_day_down_an_every_second_job_starts_without_a_flood_and_with_one_missed_record(cluster):
    schedules = {
        "interval": {"every": "1s"},
        "cron": {"schedule": "* * * * * *", "timezone": "Europe/Berlin"},
    }
    cluster.write({job: keys | {"command": cluster.ledger.command()} for job, keys in schedules.items()})
    node = cluster.start("a")
    cluster.ledger.wait_for_starts("cron")
    node.stop()
    first_owed = {job: backdate(cluster, job, DAY) for job in schedules}
    restarted_at = time.time()
    nodes = cluster.start_all("a", "b")
    for job in schedules:
        cluster.ledger.wait_for_starts(job, 3)
    assert [node.stop() for node in nodes] == [0, 0]

    for job in schedules:
        first = cluster.ledger.starts(job)[0]
        missed, following, *_ = cluster.runs(job)
        assert first.slot.timestamp() > restarted_at - 1
        assert (missed["state"], missed["slot"]) == ("missed", first_owed[job])
        assert missed["count"] == (first.slot - first_owed[job]).total_seconds() >= DAY - 1
        assert following["run_id"] == first.run_id
        assert_promises_kept(cluster, job)


@pytest.mark.slow
def test_each_catchup_mode_deals_with_overdue_slots_as_documented(cluster):
    # Hourly, and the newest slot is ten minutes old: overdue, but inside the default window.
    hourly = {"schedule": f"{(time.gmtime().tm_min - 10) % 60} * * * *", "command": cluster.ledger.command()}
    jobs = {
        "latest": hourly,
        "latest-outside": hourly | {"catchup_window": "5m"},
        "all": hourly | {"catchup": "all", "catchup_window": "3h"},
        "none": hourly | {"catchup": "none"},
    }
    cluster.write(jobs)
    cluster.start("a").stop()
    coming = cluster.lock("all")["next_slot"]
    for job in jobs:
        backdate(cluster, job, 5 * HOUR)
    nodes = cluster.start_all("a", "b")
    wait_for(lambda: all(cluster.lock(job)["next_slot"] == coming for job in jobs))
    wait_for(lambda: not any(cluster.lock(job).get("owed") for job in jobs))
    assert [node.stop() for node in nodes] == [0, 0]

    assert history(cluster, "latest") == [("missed", 4), ("succeeded", 1)]
    assert history(cluster, "latest-outside") == [("missed", 5)]
    assert history(cluster, "all") == [("missed", 2), *[("succeeded", 1)] * 3]
    assert history(cluster, "none") == [("missed", 5)]
    assert [start.slot for start in cluster.ledger.starts("all")] == [
        coming - timedelta(hours=n) for n in (3, 2, 1)
    ]
    assert_promises_kept(cluster, *jobs, every=HOUR)


def test_a_job_catches_up_even_if_recording_missed_slots_takes_longer_than_its_interval(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}})
    cluster.start("a").stop()
    backdate(cluster, "job", 10)
    proxy = cluster.proxy()
    proxy.delay_requests(Point.PASS_OVER, 1.2)
    cluster.start("a", proxy=proxy)

    cluster.ledger.wait_for_starts("job", 2, timeout=30)
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_with_catchup_all_new_slots_queue_behind_the_backlog(cluster):
    cluster.write({"job": {"every": "4s", "catchup": "all", **cluster.ledger.async_call(seconds=0.4)}})
    cluster.start("a").stop()
    first_owed = backdate(cluster, "job", 40)
    cluster.start("a")

    starts = cluster.ledger.wait_for_starts("job", 13)
    assert [start.slot for start in starts] == [first_owed + timedelta(seconds=4 * n) for n in range(13)]
    assert_promises_kept(cluster, "job", every=4)
