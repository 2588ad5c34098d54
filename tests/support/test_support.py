"""Other tests prove nothing unless these faults really happen and the ledger really notices."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest
from pymongo import MongoClient, WriteConcern
from pymongo.errors import PyMongoError

from cronce import Context
from cronce.local.ports import LOOPBACK
from tests.support import ledger, servers, wait_for
from tests.support.clocks import WrongClock
from tests.support.log_pipe import LogPipe
from tests.support.postgres import postgres
from tests.support.processes import is_alive

SLOT = datetime(2027, 3, 1, tzinfo=UTC)


@pytest.fixture
def proxy(cluster):
    return cluster.proxy()


@pytest.fixture
def things(cluster, proxy):
    """A collection seen through the proxy."""
    uri = cluster.server.uri(cluster.db.name, port=proxy.port)
    with MongoClient(uri, timeoutMS=2000, retryWrites=False) as client:
        things = client.get_database().things
        wait_for(lambda: things.find_one() is None, tolerate=(PyMongoError,))
        yield things


@pytest.mark.parametrize("outage", ["cut", "black_hole"])
def test_nothing_passes_an_outage_until_it_heals(cluster, proxy, things, outage):
    getattr(proxy, outage)()
    with pytest.raises(PyMongoError):
        things.insert_one({"_id": "during"})
    proxy.heal()
    wait_for(lambda: things.replace_one({"_id": "after"}, {}, upsert=True), tolerate=(PyMongoError,))
    assert cluster.db.things.distinct("_id") == ["after"]


def test_a_delayed_request_lands_after_its_sender_gave_up(cluster, proxy, things):
    fault = proxy.delay_requests(lambda command: "insert" in command)
    with pytest.raises(PyMongoError):
        things.insert_one({"_id": "late"})
    assert (fault.hits, cluster.db.things.find_one()) == (1, None)
    proxy.heal()
    wait_for(lambda: fault.landed)
    assert cluster.db.things.find_one() == {"_id": "late"}


@pytest.mark.parametrize("reset", [False, True])
def test_a_write_applies_though_its_reply_is_dropped(cluster, proxy, things, reset):
    proxy.drop_replies(lambda command: "insert" in command, times=1, reset=reset)
    with pytest.raises(PyMongoError):
        things.insert_one({"_id": "unheard"})
    assert wait_for(cluster.db.things.find_one) == {"_id": "unheard"}


def test_connections_share_a_narrow_link_in_each_direction_until_it_heals(proxy, things):
    def seconds_for_two(operation):
        began = time.monotonic()
        with ThreadPoolExecutor() as pool:
            list(pool.map(operation, "ab"))
        return time.monotonic() - began

    proxy.narrow(8_000_000, delay=0.05)
    assert seconds_for_two(lambda key: things.insert_one({"_id": key, "text": "x" * 100_000})) > 0.28
    assert seconds_for_two(things.find_one) > 0.28
    proxy.narrow(8, delay=60)
    proxy.heal()
    assert things.find_one("a")


def test_a_narrow_link_holds_its_sender_back(proxy):
    size = 40_000_000
    proxy.narrow(1_000_000)
    with socket.create_connection((LOOPBACK, proxy.port), timeout=0.3) as sender, pytest.raises(TimeoutError):
        sender.sendall(size.to_bytes(4, "little") + bytes(size - 4))


def test_a_process_is_sent_through_its_proxy(cluster, proxy):
    fault = proxy.count_requests(lambda command: "ping" in command)
    ping = (
        f"import asyncio, pymongo; asyncio.run(pymongo.AsyncMongoClient({cluster.uri!r}).db.command('ping'))"
    )
    subprocess.run([sys.executable, "-c", ping], env=cluster.env | proxy.env, check=True)
    assert fault.hits == 1


@pytest.mark.slow
def test_a_primary_that_is_parted_from_the_others_is_replaced_and_its_writes_are_undone():
    with servers.partitionable() as server:
        config = server.client.admin.command("replSetGetConfig")["config"]
        config["settings"] |= {"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 500}
        server.client.admin.command("replSetReconfig", config | {"version": config["version"] + 1})
        old, things = server.primary(), server.client.db.things
        things.insert_one({"_id": "before"})
        server.switchboard.sever(old.port, [member.port for member in server.members])
        things.with_options(write_concern=WriteConcern(1)).insert_one({"_id": "alone"})
        wait_for(lambda: server.primary() is not old, 60)
        server.switchboard.heal()
        server.wait_until_healthy()
        assert wait_for(lambda: things.distinct("_id"), tolerate=(PyMongoError,)) == ["before"]


def test_a_write_to_an_unread_log_blocks_until_it_is_read_again(tmp_path):
    pipe = LogPipe(tmp_path / "log")
    with pipe.inlet, pipe.unread():
        writer = subprocess.Popen(["echo", "late"], stdout=pipe.inlet)
        with pytest.raises(subprocess.TimeoutExpired):
            writer.wait(0.3)
    assert writer.wait(30) == 0
    wait_for(lambda: (tmp_path / "log").read_text().split() == ["late"])


def test_a_wrong_clock_steps_while_its_process_runs(cluster):
    clock = WrongClock(cluster.folder / "clock", 1800)
    script = "import sys, time\nfor _ in sys.stdin: time.sleep(0.01); print(time.time(), flush=True)"
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env=cluster.env | clock.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        for offset in (1800, -1800):
            clock.set(offset)
            before = time.time()
            process.stdin.write(b"\n")
            assert before <= float(process.stdout.readline()) - offset <= time.time()


def test_every_kind_of_job_writes_the_same_entry_with_the_true_time(cluster):
    payload = {"quote": 'it\'s "%s" \\n'}
    context = Context(job="j", run_id="r", node="n", slot=SLOT, fence=7, payload=payload, item="a b")
    facts = {"JOB": "j", "RUN_ID": "r", "NODE": "n", "SLOT": "2027-03-01T00:00:00Z", "ATTEMPT": "1"}
    facts |= {"FENCE": "7", "PAYLOAD": json.dumps(payload), "ITEM": "a b"}
    env = cluster.env | {f"CRONCE_{name}": value for name, value in facts.items()}
    env |= WrongClock(cluster.folder / "clock", -86400).env
    before = time.time()
    assert subprocess.run(cluster.ledger.command("exit 3"), shell=True, env=env).returncode == 3
    ledger.record(context, str(cluster.ledger.path))
    asyncio.run(ledger.record_async(context, str(cluster.ledger.path)))

    spans = cluster.ledger.spans("j")
    assert [(s.slot, s.fence, s.payload, s.item) for s in spans] == [(SLOT, 7, payload, "a b")] * 3
    assert all(before - 1 < span.time <= span.ended < time.time() + 1 for span in spans)
    assert cluster.ledger.doubles() == [("j", SLOT, 1)]


def test_the_ledger_notices_an_overlap_with_a_run_that_never_ended(cluster):
    first, second, third = (Context(job="j", run_id=run, node="n", slot=SLOT) for run in "abc")
    for event, context in [("start", first), ("start", second), ("beat", first), ("start", third)]:
        ledger.write(str(cluster.ledger.path), event, context)
    assert [(a.run_id, b.run_id) for a, b in cluster.ledger.overlaps()] == [("a", "b")]


def test_a_server_does_not_outlive_a_killed_test_run(cluster):
    script = (
        "import os\nfrom tests.support import servers\nwith servers.standalone() as server:\n"
        "    print(server.members[0].pid, flush=True); server.freeze(); os.kill(os.getpid(), 9)"
    )
    env = cluster.env | {"TMPDIR": os.fspath(cluster.folder)}
    pid = int(subprocess.run([sys.executable, "-c", script], env=env, stdout=subprocess.PIPE).stdout)
    assert wait_for(lambda: not is_alive(pid))


def test_postgres_answers():
    with postgres() as url, psycopg.connect(url) as connection:
        assert connection.execute("select 1 + 1").fetchone() == (2,)


def test_waiting_in_vain_shows_the_condition_and_its_last_value():
    with pytest.raises(AssertionError, match=r"(?s)sorted\(\(\)\).*last returned \[\]"):
        wait_for(lambda: sorted(()), timeout=0)
