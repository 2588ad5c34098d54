"""Narrowing history by slot and by node, and seeing the slot."""

from datetime import UTC, datetime, timedelta

import pytest

from cronce import Client, UsageError
from cronce.operations.history import history
from tests.cluster.test_cli import on_terminal
from tests.store.test_costs import examined, profiled
from tests.support.cluster import Cluster
from tests.support.waiting import wait_for
from tests.web.serving import Site

SECOND, LEAP_DAY = timedelta(seconds=1), datetime(2020, 2, 29, tzinfo=UTC)
JOBS = {
    "tick": {"every": "1s", "command": "true"},
    "guarded": {"every": "1s", "drift_guard": "1h", "command": "true"},
    "report": {"schedule": "0 * 29 2 *", "command": "true"},
    "send": {"after": "report", "command": "true"},
}


@pytest.fixture(scope="module")
def cluster(mongod):
    with Cluster(mongod) as cluster:
        cluster.write(JOBS)
        yield cluster


@pytest.fixture(scope="module", autouse=True)
def site(cluster):
    site = Site(cluster)
    with Client(cluster.uri) as client:
        client.backfill("report", LEAP_DAY, LEAP_DAY + timedelta(hours=2), followers=True)
    yield site
    site.close()


def test_a_range_includes_both_of_its_slots_by_every_face(cluster, client, site):
    first, last, *_ = (
        run["slot"] for run in wait_for(lambda: cluster.runs("tick")[3:] and cluster.runs("tick")[1:])
    )
    assert [run["slot"] for run in client.history("tick", start=first, end=last)] == [last, first]
    assert len(client.history("tick", end=first.replace(tzinfo=None))) == 2
    printed = cluster.json("history", "tick", "--from", first, "--to", last)
    assert printed == site.read(
        "/api/runs", job="tick", **{"from": first.isoformat(), "to": last.isoformat()}
    )
    assert len(printed) == 2


def test_a_backfill_and_its_follower_are_found_by_their_slot_and_show_it(cluster, client):
    hour = LEAP_DAY + timedelta(hours=1)
    assert [run["job"] for run in client.history(start=hour, end=hour)] == ["send", "report"]
    assert (
        client.history("report", start=LEAP_DAY + timedelta(days=1), end=LEAP_DAY + timedelta(days=2)) == []
    )
    assert "2020-02-29T01:00:00Z" in cluster.cli("history", "send").stdout
    whole_day = cluster.cli("history", "send", "--to", "2020-02-29")
    assert (len(whole_day.stdout.splitlines()), "write 2020-02-29T23:59:59" in whole_day.stderr) == (2, True)
    for job in ("send", "report"):
        assert "2020-02-29 01:00:00" in on_terminal(cluster, "history", job, columns=80)


def test_a_stretch_that_overlaps_the_range_is_found(cluster, client):
    (stretch,) = wait_for(lambda: cluster.runs("guarded", count={"$gt": 2}))
    inside = stretch["slot"] + SECOND
    for job in ("guarded", None):
        assert stretch["_id"] in [run["run_id"] for run in client.history(job, start=inside, end=inside)]
    assert client.history("guarded", start=inside + timedelta(hours=1)) == []
    assert [run["state"] for run in client.history("guarded", end=stretch["slot"] - SECOND)] == ["succeeded"]
    assert stretch["slot"].strftime("%m-%d %H:%M:%S") in on_terminal(
        cluster, "history", "guarded", columns=80
    )


def test_a_node_s_runs_are_found_by_its_name(cluster, client, site):
    assert len(client.history("report", node="a")) == len(site.read("/api/runs", job="report", node="a")) == 3
    assert client.history(node="b") == site.read("/api/runs", node="b") == []
    assert cluster.cli("history", "--node", "b").stdout == "No such runs.\n"


def test_a_list_goes_on_from_its_last_run_by_every_face(cluster, client, site):
    first, *rest = (run["run_id"] for run in client.history("report"))
    assert [run["run_id"] for run in client.history("report", before=first)] == rest
    printed = cluster.json("history", "report", "--before", first, "--limit", 1)
    assert printed == site.read("/api/runs", job="report", before=first, limit=1)
    assert [run["run_id"] for run in printed] == rest[:1]
    assert cluster.cli("history", "report", "--before", rest[-1]).stdout == "No such runs.\n"
    refused = site.get("/api/runs", params={"before": "gone.1"})
    assert (refused.status_code, "no run 'gone.1' to go on from" in refused.text) == (404, True)


def test_digits_are_a_date_over_http_as_on_the_command_line(site):
    assert len(site.read("/api/runs", job="report", to="20200301")) == 3
    assert site.read("/api/runs", job="report", **{"from": "20200301", "to": "now"}) == []
    refused = site.get("/api/runs", params={"from": "2029"})
    assert refused.status_code == 400
    assert refused.json()["error"].startswith("`from` in the query is '2029': write a time")
    for start, end in (("20200229", "20200301"), (1582934400, "1583020800")):
        planned = site.do("/api/jobs/report/backfill", {"from": start, "to": end, "dry_run": True})
        assert len(planned["slots"]) == 24


def test_a_bad_range_is_refused(cluster, client, site):
    swapped = cluster.cli("history", "--from", "2020-01-02", "--to", "2020-01-01", check=False)
    assert (swapped.returncode, "swap them" in swapped.stderr) == (2, True)
    assert "--from 'lately': write a time" in cluster.cli("history", "--from", "lately", check=False).stderr
    assert {site.get("/api/runs", params={"to": bad}).status_code for bad in ("x", "9999-12-31T23:59")} == {
        400
    }
    with pytest.raises(UsageError, match="the start of the range is 'today', and must be a datetime"):
        client.history(start="today")


def test_a_range_does_not_read_the_rest_of_history(cluster, mongod):
    (model, *_) = cluster.runs("send")
    del model["belated"]
    slots = [LEAP_DAY + timedelta(hours=number) for number in range(3000)]
    with Cluster(mongod) as quiet:
        quiet.db.runs.insert_many(model | {"_id": f"{s}", "slot": s, "recorded_at": s} for s in slots)
        for job in (None, "send"):
            for ends in ((slots[1500], slots[1502]), (None, slots[2]), (slots[-3], None)):
                found, requests = profiled(
                    quiet, lambda store, j=job, e=ends: history(store, j, start=e[0], end=e[1])
                )
                assert len(found) == 3
                assert examined(requests) < 50
