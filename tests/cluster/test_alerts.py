"""Alerts from three real nodes to a real webhook and a real mail server."""

import email.policy
import json
import threading
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from cronce import Client
from cronce.local.ports import free_port
from tests.support.cluster import Cluster
from tests.support.waiting import wait_for

MARKUP = r"""printf '<script>x</script> [link](there) @everyone ``` \033[2J'; exit 1"""


class Webhook(ThreadingHTTPServer):
    """Each path is a receiver of its own."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.received = defaultdict(list)
        self.down, self.refused = set(), Counter()

    def url(self, receiver):
        return f"json://user:hunter2@127.0.0.1:{self.server_port}/{receiver}"

    def titles(self, receiver):
        return [alert["title"].removeprefix("Cronce: ") for alert in self.received[receiver]]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert, receiver = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.path[1:]
            if down := receiver in self.server.down:
                self.server.refused[receiver] += 1
            else:
                self.server.received[receiver].append(alert)
            self.send_response(503 if down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass


class Mailbox:
    def __init__(self):
        self.port, self.mails = free_port(), []

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture(scope="module")
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def mailbox():
    mailbox = Mailbox()
    server = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, ready_timeout=60)
    server.start()
    yield mailbox
    server.stop()


@pytest.fixture(scope="module")
def cluster(mongod, webhook, mailbox):
    mail = f"mailto://127.0.0.1:{mailbox.port}?from=cronce@example.com&to=ops@example.com"
    chats = [webhook.url("markup?format=markdown"), f"mmost://127.0.0.1:{webhook.server_port}/chat"]
    jobs = {
        "streak": {
            "every": "1s",
            "catchup": "all",
            "description": "Copies the orders",
            "command": "test ! -e broken",
        },
        **{name: {} for name in ("flapping", "reminded", "patient", "hopeless", "monthly")},
        "retried": {"command": "test $CRONCE_ATTEMPT = 2", "retries": 1, "retry_delay": 0},
        "slow": {"command": "sleep 600", "timeout": "200ms"},
        "orphaned": {"command": "sleep 600", "run_on": "doomed"},
        "overdue": {"expect_success_every": "1h"},
        "resumed": {"expect_success_every": "1h"},
        "cheerful": {"notify": {"to": webhook.url("cheerful"), "events": "success"}},
        "two": {"notify": {"to": [webhook.url("two-down"), webhook.url("two-up")]}},
        "joined": {"notify": {"to": ["${JOINED}", webhook.url("joined-last")]}},
        "inherited": {
            "run_on": "nowhere",
            "notify": {"to": [webhook.url("had-it"), f"{webhook.url('owed-1')} {webhook.url('owed-2')}"]},
        },
        "markup": {"command": MARKUP, "notify": {"to": [mail, f"{mail}&format=html", *chats]}},
    }
    with Cluster(mongod) as cluster:
        usual = {"command": "exit $CRONCE_PAYLOAD"}
        cluster.write(
            {job: usual | {"notify": {"to": webhook.url(job)}} | keys for job, keys in jobs.items()}
        )
        cluster.env["NO_PROXY"] = "*"
        cluster.env["JOINED"] = "{},{}\n{}\n".format(*map(webhook.url, ["joined-1", "joined-down", "a,b"]))
        cluster.start_all("a", "b", "c")
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster.uri) as client:
        yield client


def exit_with(client, job, *codes):
    for code in codes:
        client.wait(client.trigger(job, code), 60)


def settled(cluster, job):
    """Waits until the job is idle and none of its alerts is unsent."""
    wait_for(lambda: cluster.lock(job)["status"] == "idle")
    wait_for(lambda: not cluster.db.alerts.find_one({"job": job, "next_try_at": {"$exists": True}}), 90)


def backdate(collection, match, field, **by):
    for document in collection.find(match):
        collection.update_one({"_id": document["_id"]}, {"$set": {field: document[field] - timedelta(**by)}})


def test_a_job_that_keeps_failing_on_every_node_alerts_once_and_recovers_once(cluster, client, webhook):
    (cluster.folder / "broken").touch()
    wait_for(lambda: {run["node"] for run in cluster.runs("streak", state="failed")[2:]} == set("abc"), 90)
    (cluster.folder / "broken").unlink()
    wait_for(lambda: "streak has recovered" in webhook.titles("streak"), 60)
    client.pause("streak")
    settled(cluster, "streak")

    assert webhook.titles("streak") == ["streak failed", "streak has recovered"]
    failure, first = webhook.received["streak"][0], cluster.runs("streak", state="failed")[0]
    assert failure["type"] == "failure"
    for fact in ("Copies the orders", first["run_id"], f"Node: {first['node']}", "Reason: exit code 1"):
        assert fact in failure["message"]


def test_a_flapping_job_sends_five_failures_an_hour_and_only_their_recoveries(cluster, client, webhook):
    exit_with(client, "flapping", *[1, 0] * 7)
    settled(cluster, "flapping")
    assert webhook.titles("flapping") == ["flapping failed", "flapping has recovered"] * 5

    backdate(cluster.db.alerts, {"job": "flapping"}, "created_at", hours=1)
    exit_with(client, "flapping", 1)
    wait_for(lambda: webhook.titles("flapping")[10:] == ["flapping failed"])


def test_a_job_that_has_failed_for_over_an_hour_alerts_again(cluster, client, webhook):
    since = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=90)
    cluster.db.job_locks.update_one({"_id": "reminded"}, {"$set": {"failing_since": since}})
    first_hour = {"_id": f"reminded/failure/{since:%Y-%m-%dT%H:%M:%SZ}/0", "job": "reminded"}
    cluster.db.alerts.insert_one(first_hour | {"event": "failure", "created_at": since})

    exit_with(client, "reminded", 1, 1, 1)
    settled(cluster, "reminded")
    (reminder,) = webhook.received["reminded"]
    assert f"Failing since: {since:%Y-%m-%dT%H:%M:%SZ}" in reminder["message"]


def test_alerts_wait_in_order_for_a_receiver_that_is_down(cluster, client, webhook):
    webhook.down.add("patient")
    exit_with(client, "patient", 1, 0)
    wait_for(lambda: webhook.refused["patient"] >= 2)
    webhook.down.remove("patient")
    settled(cluster, "patient")

    assert webhook.titles("patient") == ["patient failed", "patient has recovered"]
    logs = "".join(node.log() for node in cluster.nodes)
    assert "patient: the failure alert did not reach its json receiver; trying again" in logs
    assert "hunter2" not in logs


def test_a_receiver_that_is_down_holds_up_no_other_and_causes_no_repeats(cluster, client, webhook):
    webhook.down.add("two-down")
    exit_with(client, "two", 1, 0, 1)
    expected = ["two failed", "two has recovered", "two failed"]
    wait_for(lambda: webhook.titles("two-up") == expected)
    webhook.down.remove("two-down")
    settled(cluster, "two")
    assert webhook.titles("two-down") == webhook.titles("two-up") == expected


def test_each_url_of_one_string_is_delivered_and_retried_by_itself(cluster, client, webhook):
    webhook.down.add("joined-down")
    exit_with(client, "joined", 1, 0)
    expected, others = ["joined failed", "joined has recovered"], ["joined-1", "a%2Cb", "joined-last"]
    wait_for(lambda: all(webhook.titles(receiver) == expected for receiver in others))
    # Release 1 takes a position for done, so that of the string must wait for all its URLs.
    for alert in cluster.db.alerts.find({"job": "joined"}):
        assert 0 not in alert["delivered"]
    webhook.down.remove("joined-down")
    settled(cluster, "joined")

    assert [webhook.titles(receiver) for receiver in [*others, "joined-down"]] == [expected] * 4
    for alert in cluster.db.alerts.find({"job": "joined"}):
        assert {0, 1} <= set(alert["delivered"])


def test_an_alert_that_release_1_left_half_sent_reaches_only_the_rest(cluster, webhook):
    now = datetime.now(UTC)
    alert = {"_id": "inherited/late/x", "job": "inherited", "event": "late", "since": None}
    alert |= {"tries": 1, "delivered": [0], "created_at": now, "next_try_at": now, "schema_version": 1}
    cluster.db.alerts.insert_one(alert)
    settled(cluster, "inherited")
    assert [len(webhook.received[receiver]) for receiver in ("had-it", "owed-1", "owed-2")] == [0, 1, 1]


def test_a_job_recovers_though_the_alert_of_its_failure_has_expired(cluster, client, webhook):
    exit_with(client, "monthly", 1)
    settled(cluster, "monthly")
    backdate(cluster.db.job_locks, {"_id": "monthly"}, "failing_since", days=30)
    cluster.db.alerts.delete_many({"job": "monthly"})
    exit_with(client, "monthly", 0)
    wait_for(lambda: webhook.titles("monthly") == ["monthly failed", "monthly has recovered"])


def test_an_alert_is_given_up_after_a_day(cluster, client, webhook):
    webhook.down.add("hopeless")
    exit_with(client, "hopeless", 1)
    wait_for(lambda: webhook.refused["hopeless"])
    backdate(cluster.db.alerts, {"job": "hopeless"}, "created_at", days=1)
    settled(cluster, "hopeless")
    wait_for(lambda: any("giving up after a day" in node.log() for node in cluster.nodes))


def test_an_attempt_that_a_retry_makes_good_alerts_nobody(cluster, client, webhook):
    assert client.wait(client.trigger("retried"), 60)["attempt"] == 2
    settled(cluster, "retried")
    assert webhook.titles("retried") == []


def test_success_is_sent_only_where_asked_for_and_then_failure_is_not(cluster, client, webhook):
    exit_with(client, "cheerful", 0, 1, 0)
    settled(cluster, "cheerful")
    assert webhook.titles("cheerful") == ["cheerful succeeded"] * 2


def test_a_timeout_and_a_killed_node_count_as_failures(cluster, client, webhook):
    client.trigger("slow")
    doomed = cluster.start("doomed", "--tag", "doomed")
    wait_for(lambda: webhook.titles("slow") == ["slow timed out"])
    settled(cluster, "slow")
    client.trigger("orphaned")
    wait_for(lambda: cluster.runs("orphaned", state="running"))
    doomed.kill()
    wait_for(lambda: webhook.titles("orphaned") == ["orphaned was lost"], 90)


def test_a_late_job_alerts_once_and_recovers_but_not_straight_after_a_pause(cluster, client, webhook):
    client.pause("resumed")
    backdate(cluster.db.job_locks, {"_id": "resumed"}, "created_at", hours=2)
    client.resume("resumed")
    backdate(cluster.db.job_locks, {"_id": "overdue"}, "created_at", hours=2)
    wait_for(lambda: webhook.titles("overdue"))
    exit_with(client, "overdue", 0)
    settled(cluster, "overdue")

    assert webhook.titles("overdue") == ["overdue is late", "overdue has recovered"]
    assert "every 1h. It has never succeeded." in webhook.received["overdue"][0]["message"]
    assert cluster.db.alerts.count_documents({"job": "resumed"}) == 0


def test_output_stays_text_in_mail_and_in_markdown(cluster, client, webhook, mailbox):
    exit_with(client, "markup", 0)
    settled(cluster, "markup")

    plain, rich = mailbox.mails
    assert (plain["Subject"], plain["To"]) == ("Cronce: markup failed", "ops@example.com")
    assert plain.get_content_type() == "text/plain"
    assert r"<script>x</script> [link](there) @everyone ``` \x1b[2J" in plain.get_content()
    page = rich.get_body(["html"]).get_content()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "\x1b" not in page
    for text in webhook.received["markup"][0]["message"], webhook.received["hooks/chat"][0]["text"]:
        _, fenced, after = text.split("```")
        assert ("[link](there)" in fenced, after) == (True, "")
        assert not any(active in text for active in ("<script>", "@everyone", "\x1b"))
