"""Receivers that never finish their answer, and alerts that cannot be read."""

import json
import sys
import threading
import time
from datetime import UTC, datetime

import pytest

from cronce import Client
from tests.support.gateways import QuietHandler, serving
from tests.support.waiting import wait_for

IMPATIENT = """
from cronce.node.alerts import courier
courier._TIME_TO_SEND = 1
from cronce.cli.main import main
main()
"""


class Receiver(QuietHandler):
    """Under /slow it trickles its answer, so that no timeout for a read ever fires."""

    def do_POST(self):
        self.server.seen.append((self.path, json.loads(self.body())["title"].removeprefix("Cronce: ")))
        if self.path.startswith("/slow"):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nX: ")
            while not self.server.finish.wait(0.2):
                self.wfile.write(b"x")
            self.wfile.write(b"\r\n\r\n")
        else:
            self.answer(200)


@pytest.fixture
def receiver(cluster):
    cluster.env["NO_PROXY"] = "*"
    with serving(Receiver) as server:
        server.finish = threading.Event()
        server.url = lambda path: f"json://127.0.0.1:{server.port}/{path}"
        server.titles = lambda path: [title for at, title in server.seen if at == f"/{path}"]
        yield server
        server.finish.set()


def job(*urls):
    return {"command": "exit $CRONCE_PAYLOAD", "notify": {"to": list(urls)}}


def all_sent(cluster):
    return not cluster.db.alerts.find_one({"next_try_at": {"$exists": True}})


@pytest.mark.slow
def test_receivers_that_trickle_hold_up_no_other_and_get_each_alert_once(cluster, receiver):
    names = [f"job-{n}" for n in range(6)]
    cluster.write({name: job(*map(receiver.url, ["slow", f"slow-{name}", "quick"])) for name in names})
    cluster.start("a")
    with Client(cluster.uri) as client:
        for code in (1, 0):
            for task in [client.trigger(name, code) for name in names]:
                client.wait(task, 60)
    expected = {f"{name} {news}" for name in names for news in ("failed", "has recovered")}
    wait_for(lambda: set(receiver.titles("quick")) == expected, 30)
    assert len(receiver.titles("slow")) == 4

    receiver.finish.set()
    wait_for(lambda: all_sent(cluster))
    for path in ("slow", "quick"):
        for name in names:
            got = [title for title in receiver.titles(path) if title.startswith(name)]
            assert got == [f"{name} failed", f"{name} has recovered"]


@pytest.mark.slow
def test_a_send_that_never_ends_is_logged_and_tried_again_and_does_not_keep_the_node(cluster, receiver):
    cluster.write({"job": job(receiver.url("slow"))})
    node = cluster.start("a", command=[sys.executable, "-c", IMPATIENT])
    cluster.cli("trigger", "job", "--payload", "1")
    wait_for(lambda: len(receiver.titles("slow")) == 2)
    assert "did not reach its json receiver; trying again" in node.log()
    assert node.stop(30) == 0


@pytest.mark.slow
def test_an_alert_is_not_sent_again_because_mongodb_was_away_when_it_arrived(cluster, receiver):
    cluster.write({"job": job(receiver.url("slow"))})
    proxy = cluster.proxy()
    cluster.start("a", proxy=proxy)
    cluster.cli("trigger", "job", "--payload", "1")
    wait_for(lambda: receiver.seen)
    proxy.cut()
    receiver.finish.set()
    time.sleep(7)  # Longer than one write waits.
    proxy.heal()

    wait_for(lambda: all_sent(cluster), 40)
    assert receiver.titles("slow") == ["job failed"]


def test_an_alert_or_a_run_that_cannot_be_read_holds_up_nothing(cluster, receiver):
    cluster.write({"job": job(receiver.url("quick"))})
    now = datetime.now(UTC)
    alert = {"job": "job", "since": None, "tries": 0, "delivered": [], "created_at": now, "next_try_at": now}
    cluster.db.runs.insert_one({"_id": "damaged", "state": "unheard of"})
    cluster.db.alerts.insert_one(alert | {"_id": "unknown", "event": "unheard of"})
    cluster.db.alerts.insert_one(alert | {"_id": "known", "event": "failure", "run_id": "damaged"})
    cluster.start("a")
    wait_for(lambda: receiver.titles("quick") == ["job failed"])
