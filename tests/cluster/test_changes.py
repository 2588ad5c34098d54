"""Changing jobs while nodes run: reloads, and rollouts in which the nodes disagree."""

import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.history import assert_promises_kept, backdate
from tests.support.processes import is_alive
from tests.support.waiting import wait_for


def release(cluster, name, **keys):
    """A file whose job says which release it is of."""
    job = {"every": "1s", "description": name, "command": cluster.ledger.command(f"echo {name}")} | keys
    return cluster.write_config({"jobs": {"job": job}}, f"{name}.yaml")


def releases_that_ran(cluster):
    """In order, without repeats."""
    said = [run["output"]["head"].strip() for run in cluster.runs("job", state="succeeded")]
    return [name for before, name in zip([None, *said], said, strict=False) if name != before]


def test_a_daily_job_that_moves_to_a_later_hour_already_past_next_runs_tomorrow(cluster):
    hours_east = 12 - datetime.now(UTC).hour
    noon = {"timezone": f"Etc/GMT{-hours_east:+d}", "command": cluster.ledger.command()}
    witness = {"every": "1s", "command": cluster.ledger.command()}
    cluster.write({"daily": noon | {"schedule": "0 9 * * *"}, "witness": witness})
    cluster.start("a")
    tomorrow_at_9 = cluster.lock("daily")["next_slot"]
    cluster.write({"daily": noon | {"schedule": "0 11 * * *"}, "witness": witness})

    wait_for(lambda: cluster.lock("daily")["next_slot"] != tomorrow_at_9)
    cluster.ledger.wait_for_more("witness", 2)
    assert cluster.lock("daily")["next_slot"] == tomorrow_at_9 + timedelta(hours=2)
    assert tomorrow_at_9 - datetime.now(UTC) > timedelta(hours=19)
    assert (cluster.ledger.starts("daily"), cluster.runs("daily")) == ([], [])


def test_a_new_schedule_accounts_for_the_slots_owed_and_other_edits_leave_them_to_catchup(cluster):
    keys = {"schedule": f"{(time.gmtime().tm_min - 10) % 60} * * * *", "command": cluster.ledger.command()}
    cluster.write({"moved": keys, "edited": keys})
    cluster.start("a").stop()
    for job in ("moved", "edited"):
        backdate(cluster, job, 3 * 3600)
    later = f"{(time.gmtime().tm_min - 5) % 60} * * * *"
    cluster.write({"moved": keys | {"schedule": later}, "edited": keys | {"timeout": "1h"}})
    cluster.start("a")

    wait_for(
        lambda: cluster.runs("edited", state="succeeded") and cluster.runs("edited", state="missed", count=2)
    )
    (missed,) = wait_for(lambda: cluster.runs("moved"))
    assert (missed["count"], missed["reason"]) == (3, "the schedule changed before it could start")
    assert cluster.lock("moved")["next_slot"] > datetime.now(UTC)


def by_rename(cluster, document):
    cluster.write_config(document, "live/cronce.yaml")


def in_place(cluster, document):
    (cluster.folder / "live/cronce.yaml").write_text(cluster.write_config(document, "draft").read_text())


def by_swapped_link(cluster, document):
    cluster.write_config(document, "second/cronce.yaml")
    (cluster.folder / "link").symlink_to("second")
    (cluster.folder / "link").replace(cluster.folder / "live")


@pytest.mark.parametrize(
    "replace", [by_rename, by_swapped_link, pytest.param(in_place, marks=pytest.mark.slow)]
)
def test_a_replaced_file_is_reloaded_within_3_seconds_and_running_jobs_are_untouched(cluster, replace):
    gate = cluster.folder / "gate"
    running = {
        "changed": {"every": "1s", "command": cluster.ledger.held(gate)},
        "removed": {"every": "1s", **cluster.ledger.call(until=str(gate))},
        "kept": {"every": "1s", **cluster.ledger.async_call(until=str(gate))},
    }
    cluster.write_config({"jobs": running}, "first/cronce.yaml")
    (cluster.folder / "live").symlink_to("first")
    cluster.start("a", config="live/cronce.yaml")
    starts = [cluster.ledger.wait_for_starts(job)[0] for job in running]
    new = {"every": "1s", "command": cluster.ledger.command("echo new")}
    replaced_at = time.time()
    replace(cluster, {"jobs": {"changed": new, "kept": running["kept"], "added": new}})

    assert wait_for(lambda: cluster.lock("added"))["created_at"].timestamp() - replaced_at < 3
    assert cluster.ledger.wait_for_starts("added", 2)[0].slot.timestamp() > replaced_at
    assert all(is_alive(start.pid) for start in starts)
    gate.touch()
    for start in starts:
        wait_for(lambda start=start: cluster.runs(run_id=start.run_id, state="succeeded"))
    wait_for(lambda: cluster.runs("changed", **{"output.head": "new\n"}))
    cluster.ledger.wait_for_more("kept", 2)
    assert len(cluster.ledger.starts("removed")) == 1
    assert_promises_kept(cluster, *running, "added")


def test_sighup_reloads_within_3_seconds_so_that_calls_get_new_code(cluster):
    code = cluster.folder / "greeting.py"
    code.write_text("def run():\n    print('old')\n")
    cluster.write(
        {
            "job": {"every": "1s", "call": "greeting:run"},
            "long": {"every": "1s", "command": cluster.ledger.held()},
        }
    )
    node = cluster.start("a")
    wait_for(lambda: cluster.runs("job", state="succeeded"))
    code.write_text("def run():\n    print('brand new')\n")
    node.signal(signal.SIGHUP)

    wait_for(lambda: "reloaded 2 jobs" in node.log(), 3)
    wait_for(lambda: cluster.runs("job", **{"output.head": "brand new\n"}))
    (long,) = cluster.ledger.starts("long")
    assert is_alive(long.pid)


def test_a_bad_or_missing_file_keeps_the_last_good_one_and_shows_in_nodes(cluster):
    keys = {"every": "1s", "command": cluster.ledger.command()}
    cluster.write({"job": keys})
    node = cluster.start("a")
    cluster.write({"job": keys | {"retrys": 3}})
    wait_for(lambda: "retrys" in (node.lease()["config_error"] or ""))
    assert "retrys" in cluster.cli("nodes").stdout
    cluster.ledger.wait_for_more("job")

    for harm in (
        lambda: cluster.config.write_text(""),
        lambda: cluster.config.write_bytes(b"\xff\0"),
        cluster.config.unlink,
    ):
        before = node.lease()["config_error"]
        harm()
        wait_for(lambda before=before: node.lease()["config_error"] not in (before, None))
    cluster.ledger.wait_for_more("job")

    cluster.write({"job": keys | {"description": "mended"}})
    wait_for(lambda: node.lease()["config_error"] is None and cluster.lock("job")["description"] == "mended")
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_a_job_that_is_disabled_and_enabled_again_owes_nothing_for_the_time_between(cluster):
    keys = {"every": "1s", "catchup": "all", "command": cluster.ledger.command()}
    cluster.write({"job": keys, "witness": keys})
    cluster.start("a")
    cluster.ledger.wait_for_starts("job")
    cluster.write({"job": keys | {"enabled": False}, "witness": keys})
    wait_for(lambda: cluster.lock("job")["next_slot"] is None)
    between = [start.slot for start in cluster.ledger.wait_for_more("witness", 3)[1:]]
    cluster.write({"job": keys, "witness": keys})

    assert cluster.ledger.wait_for_more("job")[0].slot > between[-1]
    assert cluster.runs("job", slot={"$in": between}) == []


def test_a_rolling_deploy_has_no_double_and_no_gap_and_an_old_node_that_restarts_does_not_reverse_it(cluster):
    old, new = (release(cluster, name, catchup="all") for name in ("old", "new"))
    a, b = cluster.start_all("a", "b", config=old)
    wait_for(lambda: releases_that_ran(cluster))
    assert a.stop() == 0
    cluster.start("a", config=new)
    cluster.ledger.wait_for_more("job", node="a")

    b.kill()
    b = cluster.start("b", config=old)
    assert {start.node for start in cluster.ledger.wait_for_more("job", 3)} == {"a"}
    assert b.stop() == 0
    cluster.start("b", config=new)
    cluster.ledger.wait_for_more("job", node="b")

    assert releases_that_ran(cluster) == ["old", "new"]
    assert cluster.runs("job", state="missed") == []
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_when_the_last_node_of_a_new_release_leaves_the_old_one_takes_over(cluster):
    old, new = release(cluster, "old"), release(cluster, "new", every="2s")
    cluster.start("steady", config=old)
    wait_for(lambda: releases_that_ran(cluster))
    canary = cluster.start("canary", config=new)
    assert all(
        start.slot.second % 2 == 0 for start in cluster.ledger.wait_for_starts("job", 2, node="canary")
    )
    assert canary.stop() == 0

    wait_for(lambda: releases_that_ran(cluster) == ["old", "new", "old"])
    assert cluster.ledger.doubles() == []


@pytest.mark.slow
def test_an_outage_in_the_middle_of_a_rollout_does_not_reverse_it(cluster):
    proxies = {"old": cluster.proxy(), "new": cluster.proxy()}
    nodes = {}
    for name, proxy in proxies.items():
        path = release(cluster, name)
        path.write_text(f"{path.read_text()}cluster: {{lease: 6s}}\n")
        nodes[name] = cluster.start(name, config=path, proxy=proxy)
        wait_for(lambda name=name: name in releases_that_ran(cluster))
    leases = {name: node.lease() for name, node in nodes.items()}
    for proxy in proxies.values():
        proxy.cut()
    wait_for(lambda: not cluster.db.nodes.count_documents({"$expr": {"$gt": ["$expires_at", "$$NOW"]}}))
    proxies["old"].heal()
    wait_for(lambda: nodes["old"].rejoined(leases["old"]))
    proxies["new"].heal()

    cluster.ledger.wait_for_more("job", 2, node="new")
    assert releases_that_ran(cluster) == ["old", "new"]
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
def test_a_definition_that_lands_after_its_node_has_died_does_not_stall_the_job(cluster):
    cluster.start("steady", config=release(cluster, "steady"))
    cluster.ledger.wait_for_starts("job", 2)
    late = {"$set": {"definition": "of a dead node"}, "$push": {"seen": "of a dead node"}}
    cluster.db.job_locks.update_one({"_id": "job"}, late)

    cluster.ledger.wait_for_more("job", 2, timeout=30)
    assert_promises_kept(cluster, "job")


def test_overlap_replace_stops_a_run_of_the_old_release_on_another_node(cluster):
    old = release(cluster, "old", overlap="skip", command=cluster.ledger.held())
    cluster.start("old", config=old)
    (stale,) = cluster.ledger.wait_for_starts("job")
    cluster.start("new", config=release(cluster, "new", overlap="replace"))

    cluster.ledger.wait_for_starts("job", node="new", timeout=30)
    assert [run["state"] for run in cluster.runs(run_id=stale.run_id)] == ["cancelled"]
    assert_promises_kept(cluster, "job")
