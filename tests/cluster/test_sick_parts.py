"""A node that cannot do its work takes none, gives back what it holds, and says so."""

import os
import signal

import pytest

import cronce
from tests.support import wait_for
from tests.support.points import Point
from tests.web.serving import Site

TICK = {"tick": {"every": 1, "command": "true"}}
REFUSED = "MongoDB refused: Document failed validation"
JSON = ("--log-format", "json")


def refuse(cluster, collection, *documents):
    """MongoDB refuses to write a document like one of these."""
    cluster.db.command("collMod", collection, validator={"$nor": list(documents)} if documents else {})


def ailing(node):
    return [each["part"] for each in (node.lease() or {}).get("ailments", [])]


def runs_to_come(cluster, count, job="tick"):
    """Waits for so many more successes, and returns them."""
    before = {run["_id"] for run in cluster.runs(job, state="succeeded")}

    def later():
        return [run for run in cluster.runs(job, state="succeeded") if run["_id"] not in before]

    wait_for(lambda: len(later()) >= count, 60)
    return later()


def wait_until_well(site):
    wait_for(lambda: site.get("/readyz").status_code == 200, 60)


def test_a_node_that_cannot_store_outcomes_takes_no_work_gives_back_its_locks_and_says_so(cluster):
    cluster.write(TICK, lease=3)
    with Site(cluster) as site:
        cluster.start("b")
        first = site.node.lease()
        refuse(cluster, "runs", {"node": "a", "state": "succeeded", "slot": {"$gt": first["renewed_at"]}})
        wait_for(lambda: site.node.events("lease_given_up"), 60)
        wait_for(lambda: not cluster.db.nodes.find_one({"_id": first["_id"]}) and ailing(site.node))
        started = len(site.node.events("started"))
        assert {run["node"] for run in runs_to_come(cluster, 3)} == {"b"}
        assert len(site.node.events("started")) == started

        answer, said = site.get("/readyz"), f"completion: {REFUSED}"
        assert (answer.status_code, answer.text) == (503, f"unwell\n{said}\n")
        row = cluster.json("nodes")[0]
        assert (row["state"], row["ailments"]) == ("unwell", [{"part": "completion", "cause": REFUSED}])
        assert site.read("/api/nodes")[0]["ailments"] == row["ailments"]
        for command in (["nodes"], ["why", "tick"]):
            assert f"a is unwell and takes no work ({said})." in cluster.cli(*command).stdout
        for page in ("/", "/nodes"):
            assert f"<b>completion</b>: {REFUSED}" in site.get(page).text
        metrics = site.get("/metrics").text
        assert f'cronce_node_part_unwell{{cause="{REFUSED}",part="completion"}} 1.0' in metrics
        assert "cronce_node_ready 0.0" in metrics and "cronce_node_taking_work 0.0" in metrics

        refuse(cluster, "runs")
        wait_until_well(site)
        wait_for(lambda: len(site.node.events("started")) > started)
        assert len(site.node.events("lease_given_up")) == 1


@pytest.mark.slow
def test_what_fails_alike_on_every_node_is_named_and_stops_no_other_job(cluster):
    cluster.write(TICK | {"mail": {"command": "true"}}, lease=3)
    nodes = cluster.start_all("a", "b")
    refuse(cluster, "tasks", {"job": "mail", "state": "running"})
    with cronce.Client(cluster.uri) as client:
        client.enqueue("mail")
        wait_for(lambda: [row["state"] for row in client.nodes()] == ["ailing", "ailing"])
        assert [ailing(node) for node in nodes] == [["queues"], ["queues"]]
        runs_to_come(cluster, 2)


@pytest.mark.slow
def test_a_node_whose_claims_are_refused_leaves_the_queue_to_others_and_lets_its_runs_end(cluster):
    cluster.write(TICK | {"mail": {"command": "true"}, "long": {"command": "sleep 600"}}, lease=3)
    with Site(cluster) as site, cronce.Client(cluster.uri) as client:
        client.trigger("long")
        wait_for(lambda: cluster.runs("long", state="running"))
        cluster.start("b")
        refuse(cluster, "job_locks", {"_id": "tick", "owner": "a"})
        wait_for(lambda: site.get("/readyz").text == f"unwell\nslot claims: {REFUSED}\n", 60)
        client.enqueue_many("mail", range(20))
        wait_for(lambda: len(cluster.runs("mail", state="succeeded", node="b")) == 20)
        runs_to_come(cluster, 5)
        refuse(cluster, "job_locks")
        wait_until_well(site)
        assert [run["state"] for run in cluster.runs("long")] == ["running"]


@pytest.mark.slow
def test_a_node_whose_releases_hang_kills_its_runs_before_another_node_takes_them_over(cluster):
    long = {"command": f"flock -n {cluster.folder}/held sleep 600", "on_lost": "rerun"}
    cluster.write(TICK | {"long": long}, lease=3)
    proxy = cluster.proxy()
    with Site(cluster, proxy=proxy) as site:
        cluster.cli("trigger", "long")
        wait_for(lambda: cluster.runs("long", state="running"))
        cluster.start("b")
        proxy.delay_requests(Point.RELEASE)
        wait_for(lambda: cluster.runs("long", state="running", node="b"), 60)
        assert {run["node"] for run in runs_to_come(cluster, 3)} == {"b"}
        assert [run["state"] for run in cluster.runs("long")] == ["lost", "running"]
        assert "completion: " in site.get("/readyz").text
        proxy.heal()
        wait_until_well(site)


@pytest.mark.slow
def test_a_job_whose_outcomes_no_node_can_store_stops_no_other_job(cluster):
    cluster.write({"bad": {"every": 1, "command": "true"}, "mail": {"command": "true"}}, lease=3)
    nodes = cluster.start_all("a", "b")
    refuse(cluster, "runs", {"job": "bad", "state": "succeeded"})
    with cronce.Client(cluster.uri) as client:
        wait_for(lambda: [row["state"] for row in client.nodes()] == ["ailing", "ailing"], 45)
        client.enqueue_many("mail", range(5))
    wait_for(lambda: len(cluster.runs("mail", state="succeeded")) == 5)
    wait_for(lambda: [ailing(node) for node in nodes] == [["completion"], ["completion"]])


@pytest.mark.slow
def test_a_lone_node_that_can_store_no_jobs_outcomes_takes_no_work(cluster):
    cluster.write(TICK | {"tock": TICK["tick"]}, lease=3)
    with Site(cluster) as site:
        refuse(cluster, "runs", {"state": {"$exists": True}})
        wait_for(lambda: site.get("/readyz").text.startswith(f"unwell\ncompletion: {REFUSED}\n"))
        assert "is unwell, drained or stopping" in wait_for(
            lambda: (said := cluster.cli("why", "tick").stdout) and "takes no work" in said and said
        )
        refuse(cluster, "runs")
        runs_to_come(cluster, 2)
        wait_until_well(site)


@pytest.mark.slow
def test_a_lone_node_that_cannot_store_outcomes_kills_no_run_for_it(cluster):
    cluster.write(TICK | {"long": {"command": "sleep 600"}}, lease=3)
    with Site(cluster) as site:
        cluster.cli("trigger", "long")
        wait_for(lambda: cluster.runs("long", state="running"))
        refuse(cluster, "runs", {"state": "succeeded"})
        wait_for(lambda: ailing(site.node))
        since = site.node.lease()["renewed_at"]
        wait_for(lambda: (site.node.lease()["renewed_at"] - since).total_seconds() > 5)
        refuse(cluster, "runs")
        runs_to_come(cluster, 2)
        assert cluster.runs(state="lost") == []


@pytest.mark.slow
def test_a_node_that_cannot_store_verdicts_gives_back_the_burst_that_it_reserved(cluster):
    cluster.write({f"job-{number}": {"every": 2, "command": "true"} for number in range(80)}, lease=3)
    proxy = cluster.proxy()
    sick = cluster.start("a", *JSON, proxy=proxy)
    cluster.start("b")
    proxy.delay_requests(Point.VERDICT)
    (line, *_) = wait_for(lambda: sick.events("lease_given_up"), 90)
    assert "reservations: " in line["message"]
    versions = {lock["_id"]: lock["version"] for lock in cluster.db.job_locks.find()}
    wait_for(lambda: all(lock["version"] > versions[lock["_id"]] for lock in cluster.db.job_locks.find()), 90)


@pytest.mark.slow
def test_a_node_that_cannot_read_one_collection_still_knows_its_peers(cluster):
    cluster.write(TICK, lease=3)
    proxy = cluster.proxy()
    sick = cluster.start("a", proxy=proxy)
    proxy.delay_requests(lambda command: next(iter(command.values())) == "tasks")
    cluster.start("b")
    wait_for(lambda: sick.lease()["unwell"] and "roster" in ailing(sick), 120)


@pytest.mark.slow
def test_a_node_that_cannot_store_a_fan_outs_items_ends_the_run(cluster):
    cluster.write({"each": {"for_each": [1, 2], "command": "true"}}, lease=3)
    cluster.start("a")
    refuse(cluster, "tasks", {"kind": "item"})
    cluster.cli("trigger", "each")
    (run,) = wait_for(lambda: cluster.runs("each", state="lost"), 60)
    assert run["reason"] == "its node could not store its items"
    refuse(cluster, "tasks")
    wait_for(lambda: cluster.runs("each", state="succeeded", attempt=2))


@pytest.mark.slow
def test_a_configuration_whose_reading_hangs_stops_neither_jobs_nor_reloads_nor_the_exit(cluster):
    def hang():
        os.mkfifo(cluster.folder / "pipe")
        (cluster.folder / "pipe").replace(cluster.config)

    cluster.write(TICK, lease=3)
    with Site(cluster) as site:
        hang()
        wait_for(lambda: site.get("/readyz").text == "reload: has not finished a step in 7s\n", 90)
        runs_to_come(cluster, 2)
        cluster.write(TICK | {"new": {"every": 1, "command": "true"}}, lease=3)
        runs_to_come(cluster, 1, "new")
        wait_until_well(site)
        hang()
        runs_to_come(cluster, 2)
        site.node.signal(signal.SIGTERM)
        assert site.node.wait(30) == 0


@pytest.mark.slow
def test_an_outage_makes_no_part_unwell(cluster):
    cluster.write(TICK, lease=3)
    proxy = cluster.proxy()
    node = cluster.start("a", *JSON, proxy=proxy)
    runs_to_come(cluster, 1)
    since = cluster.start("b").lease()["renewed_at"]
    proxy.black_hole()
    wait_for(lambda: (cluster.node("b").lease()["renewed_at"] - since).total_seconds() > 15)
    proxy.heal()
    wait_for(lambda: any(run["node"] == "a" for run in runs_to_come(cluster, 2)), 60)
    assert node.events("part_unwell") == []


@pytest.mark.slow
def test_a_document_that_no_node_can_read_is_named_and_stops_no_other_job(cluster):
    cluster.write(TICK | {"bad": {"every": 1, "command": "true"}}, lease=3)
    with Site(cluster) as site:
        other = cluster.start("b")
        cluster.db.job_locks.update_one({"_id": "bad"}, {"$set": {"status": "garbled", "token": "other"}})
        wait_for(lambda: ailing(site.node) and ailing(other))
        assert "documents: an unexpected ValueError" in site.get("/readyz").text
        assert "cronce_node_part_unwell{" in site.get("/metrics").text
        runs_to_come(cluster, 3)
        assert other.log().count("The document's _id is 'bad'.") == 1
