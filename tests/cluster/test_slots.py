"""The path of a slot, with real nodes and a ledger that the jobs write."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from cronce.store import schema
from tests.support.history import accounted_for, assert_unbroken
from tests.support.waiting import wait_for


def test_three_nodes_run_each_slot_once_and_take_turns(cluster):
    names = [f"job-{n}" for n in range(10)]
    cluster.write({name: {"every": "1s", "command": cluster.ledger.command()} for name in names})
    nodes = cluster.start_all("a", "b", "c")
    early = len(cluster.ledger.starts())
    wait_for(lambda: len(cluster.ledger.starts()) >= early + 180, 90)
    counts = Counter(start.node for start in cluster.ledger.starts()[early:])
    assert [node.stop() for node in nodes] == [0, 0, 0]

    assert cluster.ledger.doubles() == []
    assert cluster.ledger.overlaps() == []
    assert min(counts[name] for name in "abc") >= counts.total() / 4
    for name in names:
        starts = cluster.ledger.starts(name)
        assert_unbroken(accounted_for(cluster, name))
        assert [start.slot for start in starts] == [
            run["slot"] for run in cluster.runs(name, state="succeeded")
        ]
        assert all(earlier.fence < later.fence for earlier, later in pairwise(starts))
        assert all(start.lateness >= 0 for start in starts)
    assert cluster.db.nodes.count_documents({}) == 0


def test_a_lone_node_runs_everything_and_a_failing_job_releases_its_lock(cluster):
    jobs = {name: {"every": "1s", "command": cluster.ledger.command()} for name in ("one", "two")}
    cluster.write(jobs | {"bad": {"every": "1s", "command": "echo broken >&2; exit 3"}})
    node = cluster.start("alone")
    wait_for(lambda: len(cluster.runs("bad", state="failed")) >= 3)
    wait_for(lambda: all(len(cluster.ledger.ends(name)) >= 3 for name in jobs))
    node.stop()

    run = cluster.runs("bad", state="failed")[0]
    assert (run["exit_code"], run["reason"], run["output"]["head"]) == (3, "exit code 3", "broken\n")
    assert run["schema_version"] == 1
    assert timedelta(days=29) < run["expires_at"] - run["finished_at"] < timedelta(days=31)
    lock = cluster.lock("bad")
    assert (lock["status"], lock["owner"], lock["last_owner"]) == ("idle", None, "alone")
    assert lock["version"] == len(cluster.runs("bad", state="failed"))


def test_a_burst_is_claimed_in_batches_and_each_slot_still_runs_once(cluster):
    names = [f"job-{n}" for n in range(120)]
    cluster.write({name: {"every": "2s", **cluster.ledger.async_call()} for name in names}, claim_batch=25)
    nodes = cluster.start_all("a", "b")
    wait_for(lambda: min(Counter(s.job for s in cluster.ledger.starts())[name] for name in names) >= 4, 60)
    for node in nodes:
        node.stop()

    assert cluster.ledger.doubles() == []
    assert {start.node for start in cluster.ledger.starts()} == {"a", "b"}
    assert max(Counter(lock["token"] for lock in cluster.db.job_locks.find()).values()) in range(2, 26)
    fences = {run["run_id"]: run["fence"] for run in cluster.runs(state="succeeded")}
    assert {start.run_id: start.fence for start in cluster.ledger.starts()} == fences
    for lock in cluster.db.job_locks.find():
        # A reservation that a stopping node hands back uses up a version.
        given = [start.fence for start in cluster.ledger.starts(lock["_id"])]
        assert given == sorted(set(given))
        assert given[-1] <= lock["version"]


def test_claim_batch_1_claims_one_by_one(cluster):
    cluster.write(
        {f"job-{n}": {"every": "2s", **cluster.ledger.async_call()} for n in range(30)}, claim_batch=1
    )
    node = cluster.start("a")
    wait_for(lambda: len(cluster.ledger.starts()) >= 60)
    node.stop()
    assert len({lock["token"] for lock in cluster.db.job_locks.find()}) == 30


def test_a_full_node_starts_the_rest_as_places_come_free(cluster):
    jobs = {f"job-{n}": {"every": "5s", **cluster.ledger.async_call(seconds=0.2)} for n in range(6)}
    cluster.write(jobs, max_running_per_node=2)
    cluster.start("a")
    wait_for(lambda: {end.job for end in cluster.ledger.ends()} == set(jobs))
    spans = [span for span in cluster.ledger.spans() if span.ended]
    assert max(sum(other.time <= span.time < other.ended for other in spans) for span in spans) == 2


@pytest.mark.slow
def test_slots_inside_the_drift_guard_are_skipped_in_one_record(cluster):
    cluster.write({"guarded": {"every": "1s", "drift_guard": "3s", "command": cluster.ledger.command()}})
    nodes = cluster.start_all("a", "b")
    wait_for(lambda: len(cluster.ledger.ends()) >= 3)
    for node in nodes:
        node.stop()

    assert all(later.time - earlier.ended >= 3 for earlier, later in pairwise(cluster.ledger.spans()))
    assert cluster.runs("guarded", state="skipped", reason="inside the drift guard", count=3)
    assert_unbroken(accounted_for(cluster, "guarded"))


def test_a_job_runs_only_on_nodes_with_its_tags_and_not_when_disabled(cluster):
    command = cluster.ledger.command()
    cluster.write(
        {
            "tagged": {"every": "1s", "run_on": ["gpu"], "command": command},
            "off": {"every": "1s", "enabled": False, "command": command},
        }
    )
    cluster.start("plain")
    assert "tags that tagged needs (gpu)" in cluster.cli("why", "tagged").stdout
    cluster.start("special", "--tag", "gpu")
    wait_for(lambda: len(cluster.ledger.starts()) >= 4)
    assert {(start.job, start.node) for start in cluster.ledger.starts()} == {("tagged", "special")}
    assert cluster.runs("off") == []


def test_mongodb_holds_no_command_and_no_secret(cluster):
    keys = {"every": "1s", "command": "true hidden-command", "env": {"PASSWORD": "${SECRET}"}}
    cluster.write({"job": keys | {"notify": {"to": "json://127.0.0.1:9/hidden-url", "events": ["late"]}}})
    cluster.start("a", env={"SECRET": "hidden-value"})
    wait_for(lambda: cluster.runs("job", state="succeeded"))
    stored = [list(cluster.db[name].find()) for name in cluster.db.list_collection_names()]
    assert "hidden" not in repr(stored)


def test_a_newer_schema_is_refused(cluster):
    cluster.write({"job": {"every": "1s", "command": "true"}})
    cluster.db.meta.insert_one({"_id": "schema", "version": schema.VERSION + 1})
    node = cluster.start("a", wait=False)
    assert node.wait() == 1
    assert f"schema version {schema.VERSION + 1}" in node.log()
    status = cluster.cli("status", check=False)
    assert (status.returncode, "upgrade Cronce" in status.stderr) == (1, True)
    assert cluster.db.list_collection_names() == ["meta"]
