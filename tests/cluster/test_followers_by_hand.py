"""What people see of pipelines, results, backfills and runs that overlap. Most tests share one node."""

import json
import re
import shlex
import signal
import time
from datetime import UTC, datetime
from html import escape

import pytest

from cronce import Client
from cronce.errors import CronceError, NotFoundError, UsageError
from tests.cluster.test_cli import terminal
from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.waiting import wait_for
from tests.web.serving import Site

YEARLY = {"schedule": "0 0 1 1 *"}
FINE = {"command": "true"}
HOSTILE = "<script>x</script> \x1b[2J"
GATED = {"command": "until [ -e $CRONCE_JOB.open ]; do sleep 0.05; done"}
NOT_IN_2002 = {"command": "case $CRONCE_SLOT in 2002*) test -e $CRONCE_JOB.mended; esac"}
JOBS = {
    "root": {"command": 'printf %s "${CRONCE_PAYLOAD:-null}" > "$CRONCE_RESULT"'},
    "left": {"after": "root", "command": 'test "$CRONCE_ATTEMPT" -gt 1'},
    "right": FINE | {"after": "root"},
    "join": FINE | {"after": ["left", "right"]},
    "orders": FINE | YEARLY,
    "refunds": NOT_IN_2002 | YEARLY,
    "merge": FINE | {"after": ["orders", "refunds"]},
    "picky": NOT_IN_2002 | YEARLY,
    "slow": GATED | YEARLY,
    "first": FINE,
    "held": GATED | {"after": "first", "for_each": [1, 2]},
    "tokyo": FINE | {"schedule": "0 2 * * *", "timezone": "Asia/Tokyo"},
    "berlin": FINE | {"schedule": "*/30 * * 3,10 *", "timezone": "Europe/Berlin"},
    "nothing-to-do": {"command": "echo no files; exit 1", "exit_codes": {1: "skip"}},
    "overlapping": GATED | YEARLY | {"overlap": "allow", "max_parallel": 2},
    "stumbling": {"command": "false", "overlap": "allow", "retries": 1, "retry_delay": "1h"} | YEARLY,
    "everywhere": FINE | {"each_node": True},
}


@pytest.fixture(scope="module")
def cluster(mongod):
    with Cluster(mongod) as cluster:
        cluster.write(JOBS)
        cluster.allow_new_features()
        yield cluster


@pytest.fixture(scope="module", autouse=True)
def site(cluster):
    with Site(cluster) as site:
        yield site


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster.uri) as client:
        yield client


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def states(pipeline):
    return {step["job"]: step["state"] for step in pipeline["steps"]}


def command_after(words, text):
    return shlex.split(re.search(rf"{words}.*: cronce (.*)", text)[1].strip())


def test_followers_fail_with_a_later_step_and_the_command_that_is_named_carries_on(cluster, client, site):
    failed = cluster.cli("trigger", "root", "--followers", check=False)
    assert (failed.returncode, "The pipeline failed at left." in failed.stdout) == (1, True)
    retry = command_after("To carry on", failed.stdout)
    pipeline = cluster.json("pipeline", retry[1])
    assert pipeline["state"] == "failed"
    assert states(pipeline) == {
        "root": "succeeded",
        "left": "failed",
        "right": "succeeded",
        "join": "skipped",
    }
    assert pipeline["steps"][0] == cluster.json("history", "root")[0]
    join = pipeline["steps"][-1]["run_id"]
    assert site.read(f"/api/runs/{join}/pipeline") == pipeline
    page = site.get(f"/runs/{join}").text
    assert f'href="/runs/{retry[1]}"' in page
    assert re.findall(r'data-post="/api/runs/(.*?)/retry"', page) == [retry[1]]
    with pytest.raises(UsageError, match=r"join did not run \(.*left.*\).*retry the parent"):
        client.retry(join)

    mended = cluster.json(*retry)
    assert [set(states(each).values()) for each in mended["pipelines"]] == [{"succeeded"}]
    assert [site.read(f"/api/tasks/{task}/pipeline") for task in mended["task_ids"]] == mended["pipelines"]
    assert client.pipeline(join)["state"] == "succeeded"
    with pytest.raises(NotFoundError, match="'root' is a job"):
        client.pipeline("root")


def test_a_plain_wait_gives_the_result_and_says_that_it_leaves_the_followers(cluster, client, site):
    result = {"$where": HOSTILE}
    waited = cluster.cli("trigger", "root", "--payload", json.dumps(result), "--wait", "--json")
    assert "followers of root (left, right) are not waited for; --followers" in waited.stderr
    (task,), (run,) = json.loads(waited.stdout).values()
    assert run["result"] == result
    assert client.wait(task)["result"] == cluster.json("logs", run["run_id"])["result"] == result
    assert site.read(f"/api/runs/{run['run_id']}")["result"] == result
    page = site.get(f"/runs/{run['run_id']}").text
    assert (escape("<script>x") in page, "<script>x" in page, "\x1b" in page) == (True, False, False)
    assert client.wait(task, 60, followers=True)["state"] == "failed"


def test_a_join_is_described_by_its_parents_and_those_that_it_waits_for(client, site):
    client.pause("right")
    task = client.trigger("root")
    wait_for(lambda: "it waits for right." in client.why("join"))
    client.resume("right")
    client.wait(task, 60, followers=True)
    assert {job["job"]: job["schedule"] for job in client.status()}["join"] == "after left, right"
    assert "it runs after orders, refunds (when: success)" in client.why("merge")
    assert re.findall(r'href="/jobs/(\w+)"', site.get("/jobs/join").text) == ["left", "right"]


def test_a_terminal_shows_the_steps_and_what_holds_one_up(cluster, client):
    client.pause("held")
    with terminal(cluster, "trigger", "first", "--followers") as screen:
        wait_for(lambda: "held was paused by" in screen.text(), 60)
        run = client.history("first")[0]["run_id"]
        assert [(step["run_id"], step["state"]) for step in client.pipeline(run)["steps"]] == [
            (run, "succeeded"),
            (None, "waiting"),
        ]
        with pytest.raises(CronceError, match="has not ended after"):
            client.wait(run, 0.05, followers=True)
        client.resume("held")
        wait_for(lambda: "running 0/2" in screen.text(), 60)
        (cluster.folder / "held.open").touch()
        wait_for(lambda: "The pipeline succeeded." in screen.text(), 60)
        assert (screen.process.wait(60), screen.text().count("was paused by")) == (0, 1)


def test_a_backfill_with_followers_runs_every_root_and_stops_at_a_bad_pipeline(cluster, site):
    span = ["--from", "2001-01-01", "--to", "2003-01-01", "--followers", "--stop-on-failure"]
    stopped = cluster.cli("backfill", "orders", *span, check=False)
    assert stopped.returncode == 1
    assert "The pipeline of orders@20020101T000000Z.1 failed at refunds." in stopped.stdout
    assert [run["slot"].year for run in cluster.runs("orders")] == [2001, 2002]

    (cluster.folder / "refunds.mended").touch()
    rest = cluster.json(*command_after("To go on", stopped.stderr))
    assert [each["state"] for each in rest["pipelines"]] == ["succeeded", "succeeded"]
    body = {"from": "2004-01-01", "to": "2004-01-01", "followers": True}
    (task,) = site.do("/api/jobs/orders/backfill", body)["task_ids"]
    wait_for(lambda: site.read(f"/api/tasks/{task}/pipeline")["state"] == "succeeded")
    assert [run["slot"].year for run in cluster.runs("merge", state="succeeded")] == [2001, 2002, 2003, 2004]
    several = site.post("/api/jobs/orders/backfill", json=body | {"to": "2005-01-01"})
    assert (several.status_code, "`followers` takes one" in several.text) == (400, True)


def test_a_client_s_backfill_raises_where_it_stops(cluster, client):
    with pytest.raises(CronceError, match=r"stopped at 2002-01-01T00:00:00Z.*picky ended as failed.*2 later"):
        client.backfill("picky", year(2001), year(2004), stop_on_failure=True)
    assert cluster.db.tasks.count_documents({"job": "picky"}) == 2
    ids = client.backfill("picky", year(2002), year(2003), followers=True)
    assert [client.pipeline(task)["state"] for task in ids] == ["failed", "succeeded"]
    client.pause("picky")
    (dropped,) = client.backfill("picky", year(2003), year(2003))
    client.cancel(dropped)
    assert client.wait(dropped, 60, followers=True)["state"] == "cancelled"


def test_ctrl_c_in_a_backfill_says_how_to_go_on(cluster):
    span = ["--from", "2001-01-01", "--to", "2003-01-01", "--stop-on-failure"]
    with terminal(cluster, "backfill", "slow", *span) as screen:
        wait_for(lambda: "(1/3): attempt 1 on a: running" in screen.text(), 60)
        screen.process.send_signal(signal.SIGINT)
        wait_for(lambda: (screen.text(), screen.process.poll())[1] is not None, 60)
        assert (screen.process.returncode, "2001-01-01T00:00:00Z goes on" in screen.text()) == (130, True)
        rest = command_after("2 slots that did not start", screen.text())
    (cluster.folder / "slow.open").touch()
    assert cluster.cli(*rest).stdout.endswith("2 of 2 succeeded.\n")
    assert [run["slot"].year for run in cluster.runs("slow")] == [2001, 2002, 2003]


def test_a_dry_run_lists_the_slots_of_dates_in_a_zone_and_queues_nothing(cluster, site):
    days = ["backfill", "tokyo", "--from", "2020-03-01", "--to", "2020-03-02", "--dry-run"]
    in_utc, in_tokyo = cluster.cli(*days, "--json"), cluster.cli(*days, "--timezone", "asia/TOKYO")
    assert json.loads(in_utc.stdout) == {"task_ids": [], "slots": ["2020-03-01T17:00:00Z"]}
    assert ("--timezone Asia/Tokyo" in in_utc.stderr, "--timezone" in in_tokyo.stderr) == (True, False)
    assert in_tokyo.stdout == "Sun 2020-03-01 02:00:00 JST  2020-02-29T17:00:00Z\n"
    assert "to Mon 2020-03-02 00:00:00 JST, both included" in in_tokyo.stderr
    assert "--to 2020-03-02 is the start of that day" in in_tokyo.stderr
    wrong = cluster.cli(*days, "--timezone", "Tokyo", check=False)
    assert (wrong.returncode, "Did you mean 'Asia/Tokyo'?" in wrong.stderr) == (2, True)

    body = {"from": "2020-03-01", "to": "2020-03-02", "timezone": "Asia/Tokyo", "dry_run": True}
    answer = site.post("/api/jobs/tokyo/backfill", json=body)
    assert (answer.status_code, answer.json()["slots"]) == (200, ["2020-02-29T17:00:00Z"])
    assert cluster.db.tasks.count_documents({"job": "tokyo"}) == 0


@pytest.mark.parametrize(
    ("start", "end", "slots"),
    [
        pytest.param("2020-03-29T02:30", "2020-03-29T03:30", ["01:00", "01:30"], id="from a gap"),
        pytest.param("2020-03-29T01:30", "2020-03-29T02:45", ["00:30", "01:00"], id="to a gap"),
        pytest.param("2020-10-25T02:30", "2020-10-25T02:30", ["00:30", "01:00", "01:30"], id="a fold"),
        pytest.param("2020-10-25T02:30+01:00", "2020-10-25T03:00", ["01:30", "02:00"], id="an offset"),
    ],
)
def test_the_ends_of_a_range_mind_the_change_of_the_clocks(client, start, end, slots):
    ends = map(datetime.fromisoformat, (start, end))
    found = client.backfill("berlin", *ends, timezone="Europe/Berlin", dry_run=True)
    assert [f"{slot:%H:%M}" for slot in found] == slots


def test_a_run_that_skips_itself_is_no_failure_and_has_its_output(cluster, client):
    assert "skipped" in cluster.cli("trigger", "nothing-to-do", "--wait").stdout
    assert client.logs("nothing-to-do") == "no files\n"


def test_runs_that_overlap_are_shown_and_cancelled_though_the_lock_is_idle(cluster, client, site):
    (old,) = client.backfill("overlapping", year(2001), year(2001))
    run = wait_for(lambda: client.history("overlapping"))[0]["run_id"]
    triggered = client.trigger("overlapping")
    wait_for(lambda: "has 2 runs under way" in client.why("overlapping"))
    assert "`max_parallel: 2`" in client.why("overlapping")
    assert re.search(r"overlapping +2 running", cluster.cli("status").stdout)
    assert "2 runs under way" in site.get("/", params={"search": "overlapping"}).text
    with pytest.raises(CronceError, match="still running"):
        client.retry(run)

    assert client.cancel(run) == 1
    assert client.wait(old, 60)["state"] == "cancelled"
    client.pause("overlapping")
    (again,) = {client.retry(run) for _ in range(2)}
    assert client.cancel("overlapping") == 1
    assert client.wait(triggered, 60)["state"] == "cancelled"
    (cluster.folder / "overlapping.open").touch()
    client.resume("overlapping")
    assert client.wait(again, 60)["run_id"] == "overlapping@20010101T000000Z.2"


def test_a_job_for_each_node_takes_no_other_items(client):
    with pytest.raises(UsageError, match="its items are the nodes"):
        client.enqueue_each("everywhere", [1])


def test_an_overlapping_run_that_waits_to_retry_is_cancelled_with_its_job(client):
    task = client.trigger("stumbling")
    wait_for(lambda: "1 will retry" in client.why("stumbling"))
    assert client.cancel("stumbling") == 1
    assert client.wait(task, 60)["state"] == "cancelled"


@pytest.mark.slow
def test_a_backfill_with_followers_sits_out_an_outage():
    with servers.replica_set() as server, Cluster(server) as own:
        own.write({"first": FINE | YEARLY, "then": GATED | {"after": "first"}}, lease="60s")
        own.start("a")
        span = ["--from", "2001-01-01", "--to", "2002-01-01", "--followers"]
        with terminal(own, "backfill", "first", *span) as screen:
            wait_for(lambda: (screen.text(), own.runs("then"))[1], 60)
            server.kill()
            time.sleep(6)  # Longer than a command waits for an answer.
            server.restart()
            (own.folder / "then.open").touch()
            wait_for(lambda: (screen.text(), screen.process.poll())[1] is not None, 90)
            assert (screen.process.returncode, "2 of 2 succeeded." in screen.text()) == (0, True)
