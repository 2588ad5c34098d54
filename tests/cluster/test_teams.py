"""Many teams in one repository, and a review before a deploy, with real nodes and commands."""

import json

import cronce
from tests.support.waiting import wait_for

NIGHTLY = {"schedule": "0 2 1 1 *", "command": "true"}


def test_a_node_reloads_when_included_files_change_come_and_go(cluster):
    def team(name, word):
        document = {"defaults": {"env": {"WORD": word}}, "jobs": {name: {"command": "echo $ALL $WORD"}}}
        return cluster.write_config(document, f"teams/{name}/jobs.yaml")

    def after(action, change):
        count = len(node.events(action))
        change()
        return wait_for(lambda: node.events(action)[count:], what=action)[0]

    def output(job):
        with cronce.Client(cluster.uri) as client:
            return client.wait(client.trigger(job), 60)["output"]

    root = {"defaults": {"env": {"ALL": "hello"}}, "include": ["teams/**/*.yaml"]}
    cluster.write_config(root)
    team("a", "one")
    node = cluster.start("a", "--log-format", "json")
    assert output("a") == "hello one\n"
    after("defined", lambda: team("a", "two"))
    assert output("a") == "hello two\n"
    assert after("reloaded", lambda: team("b", "three"))["jobs"] == 2

    # A mistake that is mended in a file which the last good configuration knew nothing of.
    root["include"].append("later.yaml")
    assert "'later.yaml': matches no" in str(after("reload_failed", lambda: cluster.write_config(root)))
    assert (
        after("reloaded", lambda: cluster.write_config({"jobs": {"c": NIGHTLY}}, "later.yaml"))["jobs"] == 3
    )
    assert after("reloaded", (cluster.folder / "teams/a/jobs.yaml").unlink)["jobs"] == 2
    assert (len(node.events("reloaded")), len(node.events("reload_failed"))) == (4, 1)


def test_an_embedded_node_watches_included_files(cluster):
    cluster.write_config({"include": "teams"})
    cluster.write_config({"jobs": {"a": NIGHTLY}}, "teams/a.yaml")
    with cronce.Node(cluster.config, mongo_uri=cluster.uri):
        wait_for(lambda: cluster.lock("a"))
        cluster.write_config({"jobs": {"b": NIGHTLY}}, "teams/b.yaml")
        assert wait_for(lambda: cluster.lock("b"))["next_slot"]


def test_diff_warns_of_what_a_rename_leaves_behind_without_the_nodes_variables(cluster):
    mail = {"command": "true", "env": {"KEY": "${TOKEN}"}, "retries": "${TRIES}"}
    same = NIGHTLY | {"notify": {"to": "json://localhost/${TOKEN}"}, "jitter": "1.5s", "run_on": "gpu"}
    cluster.allow_new_features()
    cluster.write({"mail": mail, "backup": NIGHTLY, "same": same, "old": {"command": "false"}})
    node = cluster.start("a", "--log-format", "json", env={"TOKEN": "hunter2", "TRIES": "3"})
    with cronce.Client(cluster.uri) as client:
        client.pause("mail")
        client.pause("old")
        client.enqueue("mail", {"to": "somebody"})
        client.schedule("mail", "weekly", cron="0 0 1 1 *")
    catalog = node.lease()["catalog"]
    cluster.write({"mail": mail, "backup": NIGHTLY, "same": same})
    wait_for(lambda: node.lease()["catalog"] != catalog)
    assert cluster.json("diff") == {"added": [], "removed": [], "changed": []}

    backup = NIGHTLY | {"schedule": "0 3 1 1 *"}
    jobs = {"send-mail": mail, "backup": backup, "same": same, "old": {"command": "false"}}
    cluster.write_config({"jobs": jobs}, "new.yaml")
    for flags in ((), ("--against", "cronce.yaml")):
        report = cluster.json("diff", "-c", "new.yaml", *flags)
        assert [each["job"] for each in report["added"]] == ["old", "send-mail"]
        [removed], [changed] = report["removed"], report["changed"]
        assert len(removed.pop("warnings")) == 3
        assert removed == {
            "job": "mail",
            "renamed_to": "send-mail",
            "paused": True,
            "tasks": 1,
            "schedules": 1,
        }
        assert changed["keys"] == [
            {"key": "schedule", "how": "changed", "old": "0 2 1 1 *", "new": "0 3 1 1 *"}
        ]
        assert [slot[4:] for slot in changed["next_slot"].values()] == [
            "-01-01T02:00:00Z",
            "-01-01T03:00:00Z",
        ]
    text = cluster.cli("diff", "-c", "new.yaml").stdout
    assert "- mail (renamed to send-mail)\n    warning: it is paused, and 'send-mail' will not be" in text
    assert "it has 1 task, which no node will run" in text
    assert "+ old\n    warning: it is still paused" in text


def test_a_review_needs_neither_a_cluster_nor_variables(cluster):
    del cluster.env["CRONCE_MONGO_URI"]
    cluster.write_config({"mongo_uri": "${DB}", "jobs": {"a": {"http": "${URL}"}}})
    cluster.write_config({"cluster": {"lease": "9s"}, "jobs": {"b": NIGHTLY}}, "old/jobs.yaml")
    assert "${URL} is not set" in cluster.cli("validate", check=False).stderr
    checked = cluster.cli("validate", "--no-env")
    assert checked.stdout == "cronce.yaml is valid: 1 job.\n"
    assert "warning: old/jobs.yaml:3: the folder old holds jobs that are not included" in checked.stderr

    compared = cluster.cli("diff", "--against", "old")
    assert compared.stdout.splitlines() == [
        *("+ a", "- b", "setting cluster.lease: 9s -> (not set)", "setting mongo_uri: added"),
        "Jobs: 1 added, 1 removed, 0 changed.",
    ]
    assert "1 removed job could not be checked for a pause" in compared.stderr
    alone = cluster.cli("diff", check=False)
    assert (alone.returncode, "give --against" in alone.stderr) == (2, True)


def test_a_second_config_wins_and_says_so(cluster):
    cluster.write_config({"jobs": {"a": NIGHTLY}}, "a.yaml")
    cluster.write_config({"jobs": {"b": NIGHTLY, "c": NIGHTLY}}, "b.yaml")
    warning = "warning: --config is given 2 times, and all but the last, b.yaml, are ignored"
    result = cluster.cli("validate", "-c", "a.yaml", "--config=b.yaml")
    assert (result.stdout, warning in result.stderr) == ("b.yaml is valid: 2 jobs.\n", True)
    assert warning in cluster.cli("nodes", "-ca.yaml", "-c", "b.yaml").stderr
    assert cluster.cli("validate", "-c", "a.yaml", env={"CRONCE_CONFIG": "b.yaml"}).stderr == ""


def test_init_sets_up_the_schema(cluster):
    cluster.cli("init", "-c", "config/")
    named = (cluster.folder / "config/cronce.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert json.loads((cluster.folder / "config" / named).read_text()) == json.loads(
        cluster.cli("schema").stdout
    )


def test_diff_says_how_to_be_rid_of_set_aside_tasks_and_that_works(cluster):
    cluster.write({"poison": {"command": "false"}})
    cluster.start("a")
    with cronce.Client(cluster.uri) as client:
        client.wait(client.enqueue("poison"), 60)
    cluster.write_config({"jobs": {}}, "new.yaml")
    [warning] = cluster.json("diff", "-c", "new.yaml")["removed"][0]["warnings"]
    assert "1 task set aside" in warning
    cluster.cli(*warning.split("`")[-2].split()[1:])
    assert cluster.json("diff", "-c", "new.yaml")["removed"][0]["warnings"] == []
