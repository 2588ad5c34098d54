"""`each_node`: once on every node, seen as one run."""

from tests.cluster.step_jobs import settle, steer, step
from tests.support.waiting import wait_for


def test_it_runs_once_on_every_node_that_takes_work_and_has_the_tags(cluster, client):
    cluster.allow_new_features()
    cluster.write({"tidy": step(cluster, each_node=True, run_on="disk"), "after": step(cluster, "tidy")})
    names = ("a", "twin", "twin", "drained")
    cluster.start("untagged", wait=False)
    cluster.start_all(*names, flags=("--tag", "disk"))
    client.drain("drained", wait=True)
    run = client.wait(client.trigger("tidy"), 60)
    settle(cluster)

    starts = cluster.ledger.starts("tidy")
    assert sorted((start.node, start.item) for start in starts) == [(name, name) for name in names[:3]]
    assert len({start.pid for start in starts}) == 3
    assert (run["state"], run["progress"]["total"], len(cluster.runs("after"))) == ("succeeded", 3, 1)


def test_the_item_of_a_node_that_goes_is_lost_and_a_retry_finds_the_node_again(cluster, client):
    cluster.allow_new_features()
    cluster.write({"tidy": step(cluster, each_node=True, max_parallel=1)})
    cluster.start_all("a", "b", "c")
    steer(cluster, "tidy.hold")
    task = client.trigger("tidy")
    (first,) = cluster.ledger.wait_for_starts("tidy")
    waiting, survivor = sorted({"a", "b", "c"} - {first.node})
    for name in (waiting, first.node):
        cluster.node(name).kill()
    wait_for(lambda: len(cluster.runs("tidy", state="lost")) == 2)
    steer(cluster)
    run = client.wait(task, 60)

    assert (run["state"], run["reason"]) == ("failed", "2 of 3 items failed")
    assert [start.node for start in cluster.ledger.starts()] == [first.node, survivor]
    assert {each["item"] for each in cluster.runs("tidy", state="lost")} == {waiting, first.node}

    cluster.start(waiting)
    again = client.wait(client.retry(run["run_id"]), 60)
    assert again["reason"] == "1 of 3 items failed"
    assert [start.node for start in cluster.ledger.starts()][2:] == [waiting]
