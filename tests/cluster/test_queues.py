"""Queue messages, with real nodes."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from cronce import Client
from cronce.errors import CronceError, UsageError
from tests.cluster.task_jobs import most_at_once, obedient, unfinished
from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.points import Point, marked
from tests.support.waiting import wait_for


def drained(cluster, timeout=90):
    wait_for(lambda: not unfinished(cluster), timeout, interval=0.2)


@pytest.mark.slow
def test_ten_thousand_tasks_from_several_producers_run_once_each_on_three_nodes(cluster):
    cluster.write({"work": cluster.ledger.async_call()})
    cluster.start_all("a", "b", "c")

    def produce(producer):
        numbers = range(producer * 2500, (producer + 1) * 2500)
        if producer < 2:
            return cluster.cli("enqueue", "work", "--file", "-", input="\n".join(map(str, numbers)))
        with Client(cluster.uri) as client:
            for number in numbers[:50]:
                client.enqueue("work", number)
            return client.enqueue_many("work", numbers[50:])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(produce, range(4)))
    drained(cluster, 200)

    starts = cluster.ledger.starts()
    assert sorted(start.payload for start in starts) == list(range(10_000))
    assert min(Counter(start.node for start in starts)[name] for name in "abc") > 1000
    assert cluster.db.runs.count_documents({"state": "succeeded"}) == 10_000


def test_messages_are_claimed_many_in_one_write_and_oldest_first(cluster, client):
    cluster.write({"work": obedient(cluster)}, max_running_per_node=10)
    cluster.start("a")
    client.pause("work")
    client.enqueue_many("work", [{"n": n, "until": "gate"} for n in range(30)])
    client.resume("work")
    wait_for(lambda: len(cluster.ledger.starts()) == 10)

    assert {start.payload["n"] for start in cluster.ledger.starts()} == set(range(10))
    assert len(cluster.db.tasks.distinct("token")) == 1
    assert Counter(task["state"] for task in client.tasks()) == {"running": 10, "waiting": 20}


def test_a_known_key_is_accepted_and_ignored(cluster, client):
    cluster.write({"work": obedient(cluster), "other": obedient(cluster)})
    cluster.start("a")
    with ThreadPoolExecutor(8) as pool:
        (first,) = set(pool.map(lambda _: client.enqueue("work", "once", key="k"), range(8)))
    client.wait(first, 60)

    again = cluster.cli("enqueue", "work", "--payload", '"twice"', "--key", "k")
    assert "already seen the key 'k'" in again.stdout
    client.enqueue("other", "another job", key="k")
    cluster.cli("enqueue", "work", "--file", "-", "--key", "lines", input='"one"\n')
    cluster.cli("enqueue", "work", "--file", "-", "--key", "lines", input='"one"\n"two"\n')
    drained(cluster)
    assert sorted(start.payload for start in cluster.ledger.starts()) == ["another job", "once", "one", "two"]


def test_a_delayed_message_waits_and_holds_up_no_other(cluster, client):
    cluster.write({"work": obedient(cluster)})
    cluster.start("a", clock=180)
    client.enqueue("work", "tomorrow", delay=86400)
    before = time.time()
    cluster.cli("enqueue", "work", "--payload", '"soon"', "--delay", "2s", "--wait")

    (start,) = cluster.ledger.starts()
    assert start.payload == "soon"
    assert start.time >= before + 2
    assert [task["payload"] for task in client.tasks(state="waiting")] == ["tomorrow"]


def test_a_batch_gets_many_payloads_and_one_bad_payload_does_not_sink_the_rest(cluster, client):
    cluster.write({"work": obedient(cluster, batch=10)})
    cluster.start_all("a", "b")
    payloads = [{"n": n, "fail": 99 if n == 13 else 0} for n in range(25)]
    client.pause("work")
    client.enqueue_many("work", payloads)
    client.resume("work")
    drained(cluster)

    calls = [(start.attempt, [one["n"] for one in start.payload]) for start in cluster.ledger.starts()]
    first_tries = [numbers for attempt, numbers in calls if attempt == 1]
    assert sorted(n for numbers in first_tries for n in numbers) == list(range(25))
    assert 1 < max(map(len, first_tries)) <= 10
    (spoiled,) = [numbers for numbers in first_tries if 13 in numbers]
    alone = [[n] for n in spoiled] if len(spoiled) > 1 else []
    assert sorted(numbers for attempt, numbers in calls if attempt > 1) == alone
    assert [task["payload"]["n"] for task in client.tasks()] == [13]


@pytest.mark.parametrize("batch", [1, 3])
def test_max_parallel_holds_across_the_cluster(cluster, client, batch):
    cluster.write({"work": obedient(cluster, max_parallel=4, batch=batch)})
    cluster.start_all("a", "b", "c")
    client.enqueue_many("work", [{"until": "gate", "seconds": 0.02}] * 60)
    wait_for(lambda: len(cluster.ledger.starts()) >= 4)
    (cluster.folder / "gate").touch()
    drained(cluster)

    assert most_at_once(cluster.ledger.spans()) == 4
    assert len(cluster.runs(state="succeeded")) == 60


def test_the_messages_and_the_seats_of_a_lost_host_come_back(cluster, client):
    cluster.write({"work": obedient(cluster, max_parallel=5)}, lease="5s")
    doomed = cluster.start("a")
    client.enqueue_many("work", [{"n": n, "until": "gate"} for n in range(8)])
    wait_for(lambda: len(cluster.ledger.starts()) == 5)
    doomed.lose_host()
    (cluster.folder / "gate").touch()
    cluster.start("b")
    drained(cluster)

    ends = sorted((end.payload["n"], end.node, end.fence) for end in cluster.ledger.ends())
    assert ends == [(n, "b", 2 if n < 5 else 1) for n in range(8)]
    assert len(cluster.runs(state="lost", node="a")) == 5


@pytest.mark.slow
def test_a_message_that_loses_three_nodes_is_set_aside(cluster, client):
    cluster.write({"work": obedient(cluster)}, lease="5s")
    node = cluster.start("n1")
    client.enqueue("work", {"until": "never"})
    for number in (2, 3, 4):
        wait_for(lambda name=node.name: cluster.ledger.starts(node=name))
        node.kill()
        node = cluster.start(f"n{number}")
    (task,) = wait_for(lambda: client.tasks(state="set_aside"))
    assert (task["attempt"], len(cluster.ledger.starts())) == (3, 3)


def test_a_claim_whose_reply_is_lost_is_handed_back_and_runs_once(cluster, client):
    cluster.write({"work": obedient(cluster)})
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    fault = proxy.drop_replies(Point.CLAIM_TASKS, times=1, reset=True)
    client.enqueue_many("work", range(20))
    drained(cluster)
    assert fault.landed == 1
    assert sorted(start.payload for start in cluster.ledger.starts()) == list(range(20))


def test_messages_out_of_attempts_are_set_aside_listed_and_retried(cluster, client):
    cluster.write({"work": obedient(cluster, retries=1, retry_delay="200ms")})
    cluster.start("a")
    (cluster.folder / "broken").touch()
    ids = client.enqueue_many("work", [{"n": n, "broken": "broken"} for n in range(3)])
    drained(cluster)

    listed = {task["task_id"]: task for task in cluster.json("tasks", "work", "--state", "set_aside")}
    assert sorted(listed) == ids
    assert {(task["attempt"], task["reason"]) for task in listed.values()} == {
        (2, "RuntimeError: failing as asked")
    }
    assert cluster.db.tasks.count_documents({"expires_at": {"$exists": True}}) == 0

    assert client.wait(client.retry(ids[0]), 60)["attempt"] == 4
    (cluster.folder / "broken").unlink()
    assert "succeeded" in cluster.cli("retry", listed[ids[0]]["run_id"], "--wait").stdout
    assert "2 of 2 succeeded" in cluster.cli("retry", "work", "--set-aside", "--wait").stdout
    assert client.tasks() == []


def test_a_message_that_failed_elsewhere_is_retried_in_a_new_worker(cluster, client):
    cluster.write({"work": obedient(cluster)})
    first = cluster.start("a")
    failed = client.enqueue("work", {"fail": 1})
    assert client.wait(failed, 60)["state"] == "failed"
    first.stop()
    cluster.start("b")
    client.wait(client.enqueue("work"), 60)
    assert client.wait(client.retry(failed), 60)["state"] == "succeeded"
    _, warm, retry = cluster.ledger.starts()
    assert retry.pid != warm.pid


def test_a_busy_queue_leaves_room_for_other_work(cluster, client):
    cluster.write({name: obedient(cluster) for name in ("busy", "quiet", "by-hand")}, max_running_per_node=2)
    cluster.start("a")
    client.enqueue_many("busy", [{"seconds": 0.2}] * 3000)
    wait_for(cluster.ledger.ends)
    for task_id in (client.enqueue("quiet"), client.trigger("by-hand")):
        assert client.wait(task_id, 60)["state"] == "succeeded"
    assert client.tasks("busy", state="waiting")


def test_an_idle_node_listens_to_a_change_stream(cluster, client):
    cluster.write({"work": obedient(cluster)})
    proxy = cluster.proxy()
    watching = proxy.count_requests(Point.LISTEN)
    cluster.start("a", proxy=proxy)
    wait_for(lambda: watching.landed)
    before = sum(bell["rings"] for bell in cluster.db.doorbell.find())
    assert client.wait(client.enqueue("work"), 60)["state"] == "succeeded"
    assert sum(bell["rings"] for bell in cluster.db.doorbell.find()) > before


def test_a_standalone_server_works_by_polling():
    with servers.standalone() as server, Cluster(server) as cluster, Client(cluster.uri) as client:
        jobs = {name: obedient(cluster) for name in ("plain", "ordered", "split")}
        cluster.write(jobs | {"summary": obedient(cluster, after="split")})
        nodes = cluster.start_all("a", "b")
        client.enqueue_many("plain", range(100))
        client.enqueue_many("ordered", range(6), group="g")
        client.enqueue_each("split", range(20))
        drained(cluster)

        assert sorted(start.payload for start in cluster.ledger.starts("plain")) == list(range(100))
        assert [start.payload for start in cluster.ledger.starts("ordered")] == list(range(6))
        assert [start.parent["counts"]["succeeded"] for start in cluster.ledger.starts("summary")] == [20]
        assert not any("changeStream" in node.log() for node in nodes)


def test_a_wait_outlasts_an_outage(cluster, client):
    cluster.write({"work": obedient(cluster)})
    cluster.start("a")
    task_id, proxy = client.enqueue("work", {"until": "gate"}), cluster.proxy()
    looks = proxy.count_requests(Point.READ_TASK)
    uri = cluster.server.uri(cluster.db.name, port=proxy.port)
    with marked(), Client(uri) as waiter, ThreadPoolExecutor() as pool:
        run = pool.submit(waiter.wait, task_id, 90)
        wait_for(lambda: looks.landed > 1)
        proxy.heal()
        failures = proxy.drop_replies(Point.READ_TASK, times=4, reset=True)
        wait_for(lambda: failures.landed == 4 or run.done())
        (cluster.folder / "gate").touch()
        assert run.result()["state"] == "succeeded"


def test_payloads_items_keys_and_groups_never_become_shell_text_or_operators(cluster, client):
    cluster.write({"work": {"command": cluster.ledger.command()}})
    cluster.start("a")
    values = ["$(touch hit); `touch hit` '\"; touch hit #", {"$set": {"state": "done"}, "a.b": "$job"}, "é\0"]
    client.enqueue_many("work", values, group="$group", keys=["$ne", "$gt", '{"$ne": 1}'])
    drained(cluster)
    assert client.wait(client.enqueue_each("work", values), 60)["state"] == "succeeded"

    starts = cluster.ledger.starts()
    assert [start.payload for start in starts[:3]] == values
    assert sorted((start.item for start in starts[3:]), key=str) == sorted(values, key=str)
    assert not (cluster.folder / "hit").exists()
    for option in ("key", "group"):
        with pytest.raises(UsageError, match=f"a {option} must be text"):
            client.enqueue("work", **{option: {"$ne": None}})


def test_the_largest_payloads_arrive_on_standard_input(cluster, client):
    cluster.write({"work": {"command": 'cat > "got-$CRONCE_RUN_ID"'}})
    cluster.start("a")
    payload = "x" * (256 * 1024 - 2)
    client.enqueue_many("work", [payload] * 20)
    drained(cluster)
    assert [json.loads(file.read_text()) == payload for file in cluster.folder.glob("got-*")] == [True] * 20


def test_bad_requests_get_a_clear_error_and_queue_nothing(cluster, client):
    cluster.write({"work": obedient(cluster), "off": obedient(cluster, enabled=False)})
    cluster.start("a").stop()
    (cluster.folder / "bad.jsonl").write_text('{"n": 1}\n\n{n: 3}\n')
    (cluster.folder / "large.jsonl").write_text(f'1\n"{"x" * 256 * 1024}"\n')
    mistakes = {
        "wrok": "there is no job 'wrok'. Did you mean 'work'?",
        "off": "'off' is disabled",
        "work --file bad.jsonl": "bad.jsonl:3: '{n: 3}' is not JSON",
        "work --each large.jsonl": "large.jsonl:2: this value is 262,146 bytes, over the limit of 16 KiB",
        "work --file large.jsonl": "over the limit of 256 KiB",
        "work --file absent.jsonl": "cannot read absent.jsonl",
        "work --payload {": "--payload: '{' is not JSON",
        "work --payload 1 --file bad.jsonl": "either --payload or --file",
        "work --each bad.jsonl --group g": "leave out --file, --group and --delay",
        "work --delay soon": "--delay 'soon'",
    }
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda line: cluster.cli("enqueue", *line.split(), check=False), mistakes)
    for result, message in zip(results, mistakes.values(), strict=True):
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr

    with pytest.raises(UsageError, match="payload 2 cannot be written as JSON"):
        client.enqueue_many("work", [1, object()])
    with pytest.raises(UsageError, match="1 keys for 2 payloads"):
        client.enqueue_many("work", [1, 2], keys=["k"])
    with pytest.raises(UsageError, match="the delay is -1"):
        client.enqueue("work", delay=-1)
    assert cluster.db.tasks.count_documents({}) == 0
    with pytest.raises(CronceError, match="still queued"):
        client.retry(client.enqueue("work"))


def test_a_file_may_have_a_bom_crlf_and_blank_lines(cluster):
    cluster.write({"work": obedient(cluster)})
    cluster.start("a")
    (cluster.folder / "saved.jsonl").write_bytes('\ufeff{"name": "Zoë"}\r\n\r\n  \r\n2\r\n'.encode())
    result = cluster.cli("enqueue", "work", "--file", "saved.jsonl", "--group", "g", "--wait")
    assert "2 of 2 succeeded" in result.stdout
    assert [start.payload for start in cluster.ledger.starts()] == [{"name": "Zoë"}, 2]
