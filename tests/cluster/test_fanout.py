"""Fan-out, and followers that are created once and never early."""

import os
import pty
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from cronce.errors import UsageError
from tests.cluster.task_jobs import from_payload, most_at_once, obedient, unfinished
from tests.support.cluster import CRONCE
from tests.support.points import Point
from tests.support.waiting import wait_for


def with_summary(cluster, lease="45s", **keys):
    summary = obedient(cluster, after="wide", when="always")
    cluster.write({"wide": obedient(cluster, **keys), "summary": summary}, lease=lease)


def at_rest(cluster, timeout=120):
    def resting():
        return not unfinished(cluster) and not cluster.db.job_locks.find_one({"status": {"$ne": "idle"}})

    wait_for(resting, timeout, interval=0.25)


def assert_one_summary_after_all(cluster, total):
    at_rest(cluster)
    (summary,) = cluster.ledger.starts("summary")
    assert summary.parent["counts"] == {"total": total, "succeeded": total, "failed": 0}
    assert summary.time > max(entry.time for entry in cluster.ledger.entries("wide"))
    assert len({end.run_id.rpartition(".")[0] for end in cluster.ledger.ends("wide")}) == total
    assert cluster.db.tasks.count_documents({"kind": "follower"}) == 1


def test_for_each_works_in_all_four_forms(cluster, client):
    forms = {
        "list": (["a b", 7, {"id": [1]}, None, False], ["a b", 7, {"id": [1]}, None, False]),
        "command": ({"command": r"printf 'one\n\n2\r\n$(three)'"}, ["one", "2", "$(three)"]),
        "call": ({"call": f"{from_payload.__module__}:from_payload"}, ["x", 1.5]),
        "shards": ({"shards": 3}, [0, 1, 2]),
    }
    jobs = {name: cluster.ledger.call() | {"for_each": source} for name, (source, _) in forms.items()}
    shell = {"for_each": {"shards": 2}, "command": 'touch "shard-$CRONCE_SHARD-of-$CRONCE_SHARDS"'}
    cluster.write(jobs | {"shell": shell})
    cluster.start("a")
    for name, (_, items) in forms.items():
        run = client.wait(client.trigger(name, ["x", 1.5]), 60)
        assert (run["state"], run["progress"]["total"]) == ("succeeded", len(items))
        starts = sorted(cluster.ledger.starts(name), key=lambda start: start.run_id)
        assert [(start.item, start.payload) for start in starts] == [(item, ["x", 1.5]) for item in items]
        assert len(cluster.runs(name, parent_run_id=run["run_id"])) == len(items)
    assert sorted(start.shard for start in cluster.ledger.starts("shards")) == [0, 1, 2]
    client.wait(client.trigger("shell"), 60)
    assert sorted(file.name for file in cluster.folder.glob("shard-*")) == ["shard-0-of-2", "shard-1-of-2"]


def test_a_scheduled_fan_out_spreads_over_the_nodes_and_never_overlaps_itself(cluster, client):
    with_summary(cluster, every="1s", for_each=[{"seconds": 0.3}] * 12, max_parallel=6)
    cluster.start_all("a", "b", "c")
    wait_for(lambda: len(cluster.ledger.ends("summary")) >= 4, 90)
    client.pause("wide")
    items = cluster.ledger.spans("wide")

    assert most_at_once(items) <= 6
    assert {item.node for item in items} == {"a", "b", "c"}
    summaries = cluster.ledger.starts("summary")
    assert len({summary.slot for summary in summaries}) == len(summaries)
    for summary in summaries[:4]:
        last_end = max(item.ended for item in items if item.slot == summary.slot)
        assert Counter(item.slot for item in items)[summary.slot] == 12
        assert all(item.time > last_end for item in [summary, *(i for i in items if i.slot > summary.slot)])


def test_an_empty_list_succeeds_and_a_listing_that_fails_starts_no_item(cluster, client):
    jobs = {
        "empty": obedient(cluster, for_each={"command": "true"}),
        "broken": obedient(cluster, for_each={"command": "echo one; exit 3"}),
        "oversized": obedient(cluster, for_each={"command": "echo one; printf '%20000s' x"}),
    }
    followers = {f"after-{name}": obedient(cluster, after=name, when="always") for name in jobs}
    cluster.write(jobs | followers)
    cluster.start("a")
    empty, broken, oversized = [client.wait(client.trigger(name), 60) for name in jobs]
    at_rest(cluster)

    assert (empty["state"], broken["state"], broken["exit_code"]) == ("succeeded", "failed", 3)
    assert "item 2 is 20,002 bytes, over the limit of 16 KiB" in oversized["reason"]
    assert sorted((start.job, start.parent["counts"].get("total")) for start in cluster.ledger.starts()) == [
        ("after-broken", None),
        ("after-empty", 0),
        ("after-oversized", None),
    ]


def test_each_splits_one_request_and_the_follower_is_told_about_it(cluster):
    with_summary(cluster)
    cluster.start("a")
    request = ("enqueue", "wide", "--each", "-", "--payload", '{"month": 3}', "--key", "march", "--wait")
    lines = "\n".join(map(str, range(600)))
    assert "succeeded (600/600)" in cluster.cli(*request, input=lines).stdout
    assert "already seen the key" in cluster.cli(*request, input=lines).stderr
    assert_one_summary_after_all(cluster, 600)

    starts = cluster.ledger.starts("wide")
    assert sorted((start.item, start.payload["month"]) for start in starts) == [(n, 3) for n in range(600)]
    (run,), (summary,) = cluster.runs("wide", is_item=False), cluster.ledger.starts("summary")
    told = [summary.parent[key] for key in ("run_id", "job", "state", "payload", "failed_items")]
    assert told == [run["run_id"], "wide", "succeeded", {"month": 3}, []]
    assert cluster.db.item_lists.count_documents({"expires_at": None}) == 0


def test_status_shows_progress_and_retry_redoes_only_the_failed_items(cluster, client):
    with_summary(cluster, retries=1, retry_delay="100ms")
    cluster.start("a")
    (cluster.folder / "broken").touch()
    bad = [{"n": n, "broken": "broken"} for n in range(3)]
    task_id = client.enqueue_each(
        "wide", [*bad, {"fail": 1}, *range(4), *[{"until": "gate"}] * 2], payload="p"
    )
    wait_for(lambda: "8/10, 3 failed" in cluster.cli("status").stdout, 60)
    assert cluster.db.tasks.count_documents({"kind": "follower"}) == 0
    (cluster.folder / "gate").touch()
    run = client.wait(task_id, 60)
    assert (run["state"], run["reason"]) == ("failed", "3 of 10 items failed")
    at_rest(cluster)
    with pytest.raises(UsageError, match=f"retry its run, {run['run_id']}"):
        client.retry(client.tasks(state="set_aside")[0]["run_id"])

    before = len(cluster.ledger.starts("wide"))
    (cluster.folder / "broken").unlink()
    assert "succeeded (10/10)" in cluster.cli("retry", run["run_id"], "--wait").stdout
    at_rest(cluster)
    redone = sorted(cluster.ledger.starts("wide")[before:], key=lambda start: start.run_id)
    assert [(start.item, start.payload) for start in redone] == [(item, "p") for item in bad]
    told = [(one.parent["state"], one.parent["failed_items"]) for one in cluster.ledger.starts("summary")]
    assert told == [("failed", bad), ("succeeded", [])]
    assert client.tasks() == []
    with pytest.raises(UsageError, match=r"all the items .* succeeded"):
        client.retry(run["run_id"])


def test_wait_shows_a_progress_bar_on_a_terminal(cluster):
    with_summary(cluster, for_each=[1, {"fail": 1}, {"until": "gate"}])
    cluster.start("a")
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with suppress(OSError):
            shown.extend(os.read(screen, 65536))
        return text.encode() in shown

    argv, env = [*CRONCE, "trigger", "wide", "--wait"], cluster.env | {"TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(argv, env=env, stdout=terminal, stderr=terminal) as command:
        try:
            wait_for(lambda: shows("2/3, 1 failed") and shows("━"), 60)
            (cluster.folder / "gate").touch()
            wait_for(lambda: shows("1 of 3 items failed"), 60)
            assert command.wait(60) == 1
        finally:
            command.kill()
            os.close(screen)
            os.close(terminal)


def test_the_timeout_is_for_each_item(cluster, client):
    cluster.write({"wide": {"command": 'sleep "$CRONCE_ITEM"', "timeout": "2s", "for_each": [0, 600, 0]}})
    cluster.start("a")
    assert client.wait(client.trigger("wide"), 60)["reason"] == "1 of 3 items failed"
    assert [run["item"] for run in cluster.runs(state="timed_out")] == [600]


def test_a_cancelled_fan_out_stops_its_items_and_can_be_finished_later(cluster, client):
    with_summary(cluster, max_parallel=2)
    cluster.start("a")
    task_id = client.enqueue_each("wide", [0, 1, *({"n": n, "until": "gate"} for n in range(6))])
    wait_for(lambda: len(cluster.ledger.starts()) == 4 and len(cluster.runs(state="succeeded")) == 2)
    client.cancel("wide")
    run = client.wait(task_id, 60)
    assert (run["state"], run["progress"]["failed"], run["progress"]["cancelled"]) == ("cancelled", 0, 6)
    (cluster.folder / "gate").touch()
    assert client.wait(client.retry(run["run_id"]), 60)["state"] == "succeeded"
    assert len(cluster.runs("wide", is_item=True, state="succeeded")) == 8


@pytest.mark.slow
def test_when_chooses_the_followers_once_the_last_attempt_has_ended(cluster, client):
    whens = ("success", "failure", "always")
    jobs = {when: obedient(cluster, after="parent", when=when) for when in whens}
    jobs["grandchild"] = {"after": "failure", "for_each": [1, 2], "command": cluster.ledger.command()}
    cluster.write(jobs | {"parent": obedient(cluster, retries=1, retry_delay="100ms")})
    cluster.start("a")
    good, bad = client.trigger("parent", {"fail": 1}), client.enqueue("parent", {"fail": 2})
    at_rest(cluster)

    told = {when: sorted(start.parent["run_id"] for start in cluster.ledger.starts(when)) for when in whens}
    assert told == {
        "success": [f"{good}.2"],
        "failure": [f"{bad}.2"],
        "always": sorted([f"{good}.2", f"{bad}.2"]),
    }
    assert [start.parent["job"] for start in cluster.ledger.starts("grandchild")] == ["failure"] * 2


@pytest.mark.slow
def test_same_node_keeps_a_follower_with_its_parent_while_that_node_lives(cluster, client):
    cluster.write({"parent": obedient(cluster), "child": obedient(cluster, after="parent", same_node=True)})
    cluster.start_all("a", "b")
    client.wait(client.trigger("child"), 60)  # So that taking turns would part it from its parent.
    for _ in range(6):
        client.trigger("parent")
    at_rest(cluster)
    parents = {start.run_id: start.node for start in cluster.ledger.starts("parent")}
    assert {start.parent["run_id"]: start.node for start in cluster.ledger.starts("child")[1:]} == parents

    client.pause("child")
    gone = client.wait(client.trigger("parent"), 60)["node"]
    cluster.node(gone).kill()
    client.resume("child")
    assert wait_for(lambda: cluster.ledger.starts("child")[7:], 90)[0].node != gone


def test_a_cycle_in_after_is_refused(cluster):
    cluster.write({"one": obedient(cluster, after="two"), "two": obedient(cluster, after="one")})
    result = cluster.cli("validate", check=False)
    assert (result.returncode, "cycle (one -> two -> one)" in result.stderr) == (2, True)


def test_one_follower_when_items_report_twice(cluster, client):
    with_summary(cluster, lease="5s", on_disconnect="continue")
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    client.enqueue_each("wide", [{"until": "gate-{attempt}"}] * 4)
    wait_for(lambda: len(cluster.ledger.starts()) == 4)
    proxy.cut()
    cluster.start("b")
    wait_for(lambda: len(cluster.ledger.starts(node="b")) == 4, 60)

    # A counter would take these four reports for the whole, while the second attempts still run.
    (cluster.folder / "gate-1").touch()
    wait_for(lambda: len(cluster.ledger.ends(node="a")) == 4)
    proxy.heal()
    wait_for(lambda: len(cluster.runs(state="lost", reported_state="succeeded")) == 4, 60)
    assert cluster.db.tasks.count_documents({"kind": "item", "state": "running"}) == 4
    (cluster.folder / "gate-2").touch()
    assert_one_summary_after_all(cluster, 4)
    assert len(cluster.ledger.ends("wide")) == 8


def test_one_follower_when_two_nodes_finish_the_last_items_together(cluster, client):
    summary = obedient(cluster, after="wide")
    cluster.write({"wide": obedient(cluster), "summary": summary}, max_running_per_node=1)
    proxies = {name: cluster.proxy() for name in "ab"}
    for node in [cluster.start(name, proxy=proxy, wait=False) for name, proxy in proxies.items()]:
        node.wait_until_ready()
    held = [proxy.delay_requests(Point.ADD_FOLLOWER) for proxy in proxies.values()]
    client.enqueue_each("wide", [{"until": "gate"}] * 2)
    wait_for(lambda: {start.node for start in cluster.ledger.starts()} == {"a", "b"})
    (cluster.folder / "gate").touch()
    wait_for(lambda: all(fault.hits for fault in held))
    for proxy in proxies.values():
        proxy.heal()
    wait_for(lambda: all(fault.landed for fault in held))
    assert_one_summary_after_all(cluster, 2)


@pytest.mark.parametrize("write", [Point.FAN_OUT_OUTCOME, Point.ADD_FOLLOWER, Point.LAST_RELEASE])
def test_one_follower_when_the_node_that_finishes_last_dies_before_a_write(cluster, client, write):
    with_summary(cluster, lease="5s")
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    client.pause("summary")
    last_write = proxy.delay_requests(write)
    client.enqueue_each("wide", range(5))
    wait_for(lambda: last_write.hits)
    doomed.lose_host()
    client.resume("summary")
    cluster.start("b")
    assert_one_summary_after_all(cluster, 5)

    proxy.heal()
    wait_for(lambda: last_write.landed)
    assert_one_summary_after_all(cluster, 5)
    assert len(cluster.ledger.starts("wide")) == 5


def test_one_follower_when_the_expander_dies_halfway(cluster, client):
    with_summary(cluster, lease="5s", for_each={"shards": 1050})
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    second_part = proxy.delay_requests(Point.ADD_LATER_ITEMS)
    client.trigger("wide")
    wait_for(lambda: second_part.hits)
    doomed.lose_host()
    assert cluster.db.tasks.count_documents({"kind": "item"}) == 1000
    assert cluster.ledger.starts() == []
    cluster.start("b")
    assert_one_summary_after_all(cluster, 1050)

    proxy.heal()
    wait_for(lambda: second_part.landed)
    assert_one_summary_after_all(cluster, 1050)
    assert sorted(start.shard for start in cluster.ledger.starts("wide")) == list(range(1050))
    assert [run["state"] for run in cluster.runs("wide", is_item=False)] == ["lost", "succeeded"]


def test_a_sealed_list_is_not_made_again_when_its_expander_dies(cluster, client):
    with_summary(cluster, lease="5s", for_each={"shards": 20})
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    release = proxy.delay_requests(Point.RELEASE_ITEMS)
    client.trigger("wide")
    wait_for(lambda: release.hits)
    doomed.lose_host()
    cluster.start("b")
    assert_one_summary_after_all(cluster, 20)
    assert [run["state"] for run in cluster.runs("wide", is_item=False)] == ["succeeded"]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_hundred_thousand_items_run_once_each_and_have_one_follower(cluster, client):
    with_summary(cluster)
    cluster.start_all("a", "b", "c")
    client.wait(client.enqueue_each("wide", range(100_000)), 1600)
    assert_one_summary_after_all(cluster, 100_000)
    assert sorted(start.item for start in cluster.ledger.starts("wide")) == list(range(100_000))
