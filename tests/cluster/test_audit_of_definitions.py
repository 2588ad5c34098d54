"""Each new definition of a job is in the audit trail, once."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.waiting import wait_for
from tests.upgrade.releases import RELEASES

OLD, NEW = {"command": "true"}, {"command": "echo new"}


def changes(client, job):
    rows = [row for row in reversed(client.audit(job)) if row["action"] == "define"]
    return [(row["who"], row["details"]["change"]) for row in rows]


def test_the_first_an_edit_and_a_rollback_each_give_one_entry(cluster, client):
    cluster.write({"job": OLD, "same": OLD})
    cluster.start("a")
    cluster.start("b")
    newer = cluster.start("c", config=cluster.write_config({"jobs": {"job": NEW, "more": OLD}}, "new.yaml"))
    (deploy, _) = client.audit()
    assert (deploy["via"], deploy["job"], deploy["confirmed"]) == ("node", None, True)
    assert deploy["details"] == {"jobs": 2, "first": 1, "edit": 1, "names": ["job", "more"]}
    newer.stop()
    wait_for(
        lambda: [row["confirmed"] for row in client.audit()] == [True] * 3 and changes(client, "job")[2:]
    )
    assert changes(client, "job")[:2] == [("a", "first"), ("c", "edit")]
    assert changes(client, "job")[2:] in ([("a", "rollback")], [("b", "rollback")])
    back, edit, first = (row["details"]["definition"] for row in client.audit("job"))
    assert back == first == cluster.lock("job")["definition"] != edit
    assert changes(client, "same") == [("a", "first")]


def test_nodes_that_race_to_publish_many_jobs_record_each_once(cluster, client):
    names = [f"job-{number:04}" for number in range(2100)]
    cluster.write(dict.fromkeys(names, OLD))
    cluster.start_all("a", "b")
    rows = client.audit()
    assert (sum(row["details"]["jobs"] for row in rows), len(rows) <= 2) == (len(names), True)
    assert [len(client.audit(name)) for name in names[::300]] == [1] * 7


def test_an_edit_is_recorded_though_its_node_dies_before_it_can_say_so(cluster, client):
    cluster.write({"job": OLD}, lease="3s")
    cluster.start("a")
    proxy = cluster.proxy()
    stuck = proxy.delay_requests(lambda command: "defined_in" in command.get("filter", ()))
    newer = cluster.write_config({"jobs": {"job": NEW}, "cluster": {"lease": "3s"}}, "new.yaml")
    node = cluster.start("b", config=newer, proxy=proxy, wait=False)
    wait_for(lambda: stuck.hits)
    node.lose_host()
    wait_for(lambda: changes(client, "job") == [("a", "first"), ("b", "edit"), ("a", "rollback")])
    assert [row["who"] for row in client.audit()] == ["a", "b", "a"]


def test_the_entry_of_a_node_that_died_before_it_changed_anything_goes(cluster, client):
    cluster.write({"job": OLD})
    cluster.start("a")
    abandoned = {"_id": "other", "who": "gone", "publisher": "its-lease", "confirmed": False}
    abandoned["at"] = datetime.now(UTC) - timedelta(minutes=3)
    cluster.db.audit.insert_one(cluster.db.audit.find_one() | abandoned)
    cluster.start("b")
    wait_for(lambda: [row["who"] for row in client.audit()] == ["a"])


def test_forget_says_what_it_removed_and_the_trail_outlasts_the_job(cluster, client):
    cluster.allow_new_features()
    cluster.write({"gone": {"command": "false"}, "bare": OLD})
    node = cluster.start("a")
    client.wait(client.enqueue("gone"), 60)
    client.pause("gone")
    client.enqueue_many("gone", [1, 2], group="g")
    client.cancel(client.trigger("gone"))
    client.schedule("gone", "k", every="1d")
    node.stop()
    assert cluster.cli("forget", "gone").stdout == (
        "Forgot gone, and removed 1 schedule, 2 waiting tasks, 1 set-aside task, 1 finished task "
        "and its pause. Its history stays until it expires.\n"
    )
    assert "Forgot bare, which had no pause, tasks or schedules." in cluster.cli("forget", "bare").stdout
    last, *_, first = client.audit("gone")
    assert (first["action"], last["action"]) == ("define", "forget")
    assert last["details"] == {"paused": True, "schedules": 1, "waiting": 2, "set_aside": 1, "done": 1}


@pytest.mark.slow
def test_a_node_of_release_1_runs_what_was_asked_for_by_name(cluster, client):
    job = {"command": 'test "$CRONCE_ATTEMPT" -gt 1', "run_on": "old", "retries": 1, "retry_delay": "10ms"}
    cluster.write({"job": job})
    cluster.start("new")
    cluster.start("old", "--tag", "old", command=RELEASES[0].command())
    for task in (client.trigger("job"), client.retry(client.wait(client.enqueue("job"), 60)["run_id"])):
        run = client.wait(task, 60)
        assert (run["state"], run["node"]) == ("succeeded", "old")
    assert [row["action"] for row in client.audit("job")] == ["retry", "trigger", "define"]
    assert cluster.db.meta.find_one({"_id": "schema"})["version"] == 1
    assert "Traceback" not in cluster.logs(1000)
