"""Ordered groups, and the `lock` that jobs share."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from tests.cluster.task_jobs import most_at_once, obedient, unfinished
from tests.support.points import Point
from tests.support.waiting import wait_for


def drained(cluster):
    wait_for(lambda: not unfinished(cluster), 120, interval=0.2)


def attempts(cluster):
    return [(start.payload["n"], start.attempt) for start in cluster.ledger.starts()]


def test_each_group_runs_in_order_and_moves_between_the_nodes(cluster, client):
    cluster.write({"work": obedient(cluster)})
    cluster.start_all("a", "b", "c")

    def produce(group):
        for n in range(10):
            client.enqueue("work", {"group": group, "n": n, "seconds": 0.02}, group=group)
        client.enqueue_many("work", [{"group": group, "n": n} for n in range(10, 30)], group=group)

    with ThreadPoolExecutor() as pool:
        list(pool.map(produce, "wxyz"))
    drained(cluster)

    for group in "wxyz":
        spans = [span for span in cluster.ledger.spans() if span.payload["group"] == group]
        assert [span.payload["n"] for span in spans] == list(range(30))
        assert most_at_once(spans) == 1
        assert min(Counter(span.node for span in spans)[name] for name in "abc") >= 4


def test_a_lone_node_runs_other_groups_beside_one_that_is_held_up(cluster, client):
    cluster.write({"work": obedient(cluster), "other": obedient(cluster)})
    cluster.start("a")
    client.enqueue_many("work", [{"n": 0, "until": "gate"}, {"n": 1}], group="slow")
    wait_for(cluster.ledger.starts)
    client.wait(client.enqueue_many("work", [{"n": 10}, {"n": 11}], group="quick")[-1], 60)
    client.wait(client.enqueue("other", {"n": 20}, group="slow"), 60)
    (cluster.folder / "gate").touch()
    drained(cluster)
    assert [n for n, _ in attempts(cluster)] == [0, 10, 11, 20, 1]


def test_order_is_kept_across_retries_and_delays(cluster, client):
    cluster.write({"work": obedient(cluster, retries=2, retry_delay="400ms")})
    cluster.start_all("a", "b")
    client.enqueue("work", {"n": 0}, group="g", delay=1)
    client.enqueue_many("work", [{"n": 1, "fail": 2}, {"n": 2, "fail": 1}, {"n": 3}], group="g")
    drained(cluster)

    assert attempts(cluster) == [(0, 1), (1, 1), (1, 2), (1, 3), (2, 1), (2, 2), (3, 1)]
    first, second, third = cluster.ledger.spans()[1:4]
    assert second.time - first.ended > 0.3
    assert third.time - second.ended > 0.7


def test_order_is_kept_across_a_host_loss(cluster, client):
    cluster.write({"work": obedient(cluster)}, lease="5s")
    cluster.start_all("a", "b")
    client.enqueue_many(
        "work", [{"n": n} | ({"until": "gate"} if n == 3 else {}) for n in range(8)], group="g"
    )
    held_up = wait_for(lambda: cluster.ledger.starts()[3:])[0]
    cluster.node(held_up.node).lose_host()
    (cluster.folder / "gate").touch()
    drained(cluster)

    assert attempts(cluster) == [(0, 1), (1, 1), (2, 1), (3, 1), (3, 2), (4, 1), (5, 1), (6, 1), (7, 1)]
    assert [end.payload["n"] for end in cluster.ledger.ends()] == list(range(8))


def test_a_node_that_dies_between_two_tasks_does_not_stall_the_group(cluster, client):
    cluster.write({"work": obedient(cluster)}, lease="5s")
    proxy = cluster.proxy()
    doomed = cluster.start("a", proxy=proxy)
    client.enqueue_many("work", [{"n": 0, "until": "gate"}, {"n": 1}], group="g")
    wait_for(cluster.ledger.starts)
    promotion = proxy.delay_requests(Point.PROMOTE)
    (cluster.folder / "gate").touch()
    wait_for(lambda: promotion.hits)
    doomed.lose_host()
    cluster.start("b")
    drained(cluster)
    assert attempts(cluster) == [(0, 1), (1, 1)]


def test_a_bad_task_is_set_aside_and_its_retry_joins_the_end_of_the_group(cluster, client):
    cluster.write({"work": obedient(cluster)})
    cluster.start("a")
    bad, *_ = client.enqueue_many(
        "work", [{"n": 0, "fail": 1}, {"n": 1, "until": "gate"}, {"n": 2}], group="g"
    )
    wait_for(lambda: len(cluster.ledger.starts()) == 2)
    assert [(task["task_id"], task["group"]) for task in client.tasks(state="set_aside")] == [(bad, "g")]
    client.retry(bad)
    (cluster.folder / "gate").touch()
    drained(cluster)
    assert attempts(cluster) == [(0, 1), (1, 1), (2, 1), (0, 2)]


def test_a_group_goes_on_past_cancelled_tasks_and_known_keys(cluster, client):
    cluster.write({"work": obedient(cluster)})
    cluster.start("a")
    payloads = [{"n": 0, "until": "never"}, {"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}]
    running, waiting, *_ = client.enqueue_many("work", payloads, group="g", keys=["a", "b", "c", "c", "d"])
    wait_for(cluster.ledger.starts)
    assert client.cancel(waiting) == client.cancel(running) == 1
    drained(cluster)
    assert attempts(cluster) == [(0, 1), (2, 1), (4, 1)]
    assert [client.wait(one)["state"] for one in (running, waiting)] == ["cancelled", "cancelled"]


def test_scheduled_jobs_that_share_a_lock_never_overlap_and_all_get_their_turn(cluster):
    keys = {"every": "1s", "lock": "database", "command": cluster.ledger.command("sleep 0.3")}
    cluster.write(dict.fromkeys(("dump", "vacuum", "reindex"), keys))
    cluster.start_all("a", "b")
    wait_for(lambda: all(len(cluster.ledger.ends(job)) >= 3 for job in ("dump", "vacuum", "reindex")), 90)
    assert most_at_once(cluster.ledger.spans()) == 1
    assert cluster.ledger.doubles() == []


def test_a_shared_lock_is_first_come_first_served_and_outlives_its_holder(cluster, client):
    line = ["holder", "zulu", "alpha", "mike"]
    cluster.write({job: obedient(cluster, lock="database") for job in line}, lease="5s")
    cluster.start_all("a", "b")
    client.trigger("holder", {"until": "never"})
    (holder,) = wait_for(cluster.ledger.starts)
    for job, ask in zip(line[1:], (client.trigger, client.enqueue, client.trigger), strict=True):
        ask(job, {"seconds": 0.1})
        wait_for(lambda job=job: cluster.lock(job)["status"] == "waiting")
    assert len(cluster.ledger.starts()) == 1
    cluster.node(holder.node).lose_host()
    drained(cluster)

    assert [start.job for start in cluster.ledger.starts()] == line
    assert all(earlier.last_alive < later.time for earlier, later in pairwise(cluster.ledger.spans()))


def test_a_fan_out_holds_its_shared_lock_until_its_last_item_ends(cluster, client):
    items = [{"until": "gate"}] * 3
    cluster.write({"wide": obedient(cluster, lock="l", for_each=items), "next": obedient(cluster, lock="l")})
    cluster.start("a")
    client.trigger("wide")
    wait_for(lambda: len(cluster.ledger.starts()) == 3)
    client.enqueue_many("next", [{"n": 0, "fail": 1}, {"n": 1}], group="g")
    wait_for(lambda: cluster.lock("next")["status"] == "waiting")
    (cluster.folder / "gate").touch()
    drained(cluster)

    assert [end.job for end in cluster.ledger.ends()] == ["wide"] * 3 + ["next"] * 2
    assert [task["payload"]["n"] for task in client.tasks(state="set_aside")] == [0]
