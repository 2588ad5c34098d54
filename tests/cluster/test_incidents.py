"""What incident services are sent. A proxy on loopback answers in their place, and passes nothing on."""

import json
import os
from functools import partial
from tempfile import NamedTemporaryFile
from types import SimpleNamespace
from uuid import UUID

import pytest
import trustme

from cronce import Client
from cronce.node.alerts.sending import send
from tests.support.cluster import Cluster
from tests.support.gateways import QuietHandler, server_tls, serving
from tests.support.waiting import wait_for

TOKEN, KEY = "a" * 32, "cronce-backup-1f"
PAGERDUTY = f"pagerduty://route@{TOKEN}"


class Impostor(QuietHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        tls = server_tls(self.server.authority, self.path.partition(":")[0])
        with tls.wrap_socket(self.connection, server_side=True) as secured:
            Impostor(secured, self.client_address, self.server)

    def do_POST(self):
        url, body = self.headers["Host"] + self.path, json.loads(self.body() or "{}")
        self.server.seen.append(SimpleNamespace(url=url, body=body, login=self.headers["Authorization"]))
        self.answer(self.server.status, b'{"requestId": "not the id of an alert", "fired": true}')


@pytest.fixture
def services(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    with serving(Impostor) as server:
        server.authority, server.status, server.ca_file = trustme.CA(), 200, tmp_path / "company.pem"
        server.authority.cert_pem.write_to_path(server.ca_file)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.port}")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(server.ca_file))
        # So that the system's many authorities are not loaded for each request.
        monkeypatch.setenv("SSL_CERT_FILE", str(server.ca_file))
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        yield server


def tell(services, url, *events):
    for event in events:
        assert send(url, event, f"Cronce: backup {event}", f"Run: {event}", KEY)
    return services.seen


@pytest.mark.parametrize(
    ("url", "key_field", "state_field", "closed"),
    [
        (PAGERDUTY, "dedup_key", "event_action", "resolve"),
        (f"splunk://route@{TOKEN}", "entity_id", "message_type", "RECOVERY"),
        (f"victorops://route@{TOKEN}/", "entity_id", "message_type", "RECOVERY"),
        (f"firehydrant://{TOKEN}", "idempotency_key", "status", "CLOSED"),
        (f"https://signals.firehydrant.com/v1/process/{TOKEN}", "idempotency_key", "status", "CLOSED"),
        (f"goalerts://alerts.test/{UUID(TOKEN, version=4)}", "dedup", "action", "close"),
        (f"ilert://{TOKEN}", "alertKey", "eventType", "RESOLVE"),
        (f"incidentio://source/{TOKEN}", "deduplication_key", "status", "resolved"),
        (f"opsimates://{TOKEN}@alerts.test", "id", "status", "resolved"),
        ("pagertree://int_12345678", "id", "event_type", "resolve"),
        (f"signl4://{TOKEN}", "X-S4-ExternalID", "X-S4-Status", "resolved"),
        (f"squadcast://{TOKEN}", "event_id", "status", "resolve"),
    ],
)
def test_a_recovery_closes_what_bad_news_opened(services, url, key_field, state_field, closed):
    sent = tell(services, url, "late", "failure", "recovery")
    assert [request.body[key_field] for request in sent] == [KEY] * 3
    assert [request.body.get(state_field) == closed for request in sent] == [False, False, True]


@pytest.mark.parametrize(
    ("url", "api"),
    [
        (f"opsgenie://{TOKEN}/#night/@ann", "api.opsgenie.com/v2/alerts"),
        (f"opsgenie://{TOKEN}/#night/@ann?region=eu&entity=db", "api.eu.opsgenie.com/v2/alerts"),
        (f"jira://{TOKEN}/#night/@ann", "api.atlassian.com/jsm/ops/integration/v2/alerts"),
    ],
)
def test_opsgenie_and_jira_reach_every_responder_and_close_by_alias(services, url, api):
    opened, closed = tell(services, url, "failure", "recovery")
    assert (opened.url, opened.body["alias"], len(opened.body["responders"])) == (api, KEY, 2)
    assert (closed.url, closed.login) == (f"{api}/{KEY}/close?identifierType=alias", opened.login)
    services.status = 503
    assert not send(url, "recovery", "title", "body", KEY)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"{PAGERDUTY}?dedup=mine", {"dedup_key": "mine", "event_action": "resolve"}),
        (f"{PAGERDUTY}?action=trigger", {"dedup_key": KEY, "event_action": "trigger"}),
        (f"splunk://route@{TOKEN}/disk/db", {"entity_id": "disk/db"}),
        ("pagertree://int_12345678?tid=mine", {"id": "mine", "event_type": "resolve"}),
        (f"signl4://{TOKEN}?dedup=mine", {"X-S4-ExternalID": "mine", "X-S4-Status": "resolved"}),
    ],
)
def test_a_key_or_an_action_in_the_url_is_kept(services, url, expected):
    (request,) = tell(services, url, "recovery")
    assert expected.items() <= request.body.items()


def test_an_alias_and_a_mapping_in_the_url_are_kept(services):
    (request,) = tell(services, f"opsgenie://{TOKEN}?alias=my/db&:success=acknowledge", "recovery")
    assert request.url.endswith("/my%2Fdb/acknowledge?identifierType=alias")


@pytest.mark.parametrize(
    ("url", "requests"),
    [
        (f"spike://{TOKEN}", 1),
        (f"betterstack://{TOKEN}", 1),
        (f"lfg://{TOKEN}", 1),
        (f"xmatters://{TOKEN}@company/1f", 1),
        (f"betterstack://{TOKEN}@logs.test", 2),
    ],
)
def test_a_recovery_pages_nobody_where_it_can_close_nothing(services, url, requests):
    assert len(tell(services, url, "failure", "recovery")) == requests


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_alerts_trust_what_http_jobs_trust_and_nothing_else(services, monkeypatch, tmp_path):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with services.ca_file.open("a") as file:
        file.write("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
    assert tell(services, PAGERDUTY, "failure")
    services.authority = trustme.CA()
    assert not send(PAGERDUTY, "failure", "title", "body", KEY)
    assert send(f"{PAGERDUTY}?verify=no", "failure", "title", "body", KEY)


def test_an_alert_is_sent_though_no_temporary_file_can_be_written(services, monkeypatch, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "1234abcd.0")
    nowhere = partial(NamedTemporaryFile, dir=tmp_path / "missing")
    monkeypatch.setattr("cronce.node.alerts.sending.NamedTemporaryFile", nowhere)
    assert tell(services, PAGERDUTY, "failure")


def test_a_key_outlasts_its_node_and_belongs_to_one_job_of_one_cluster(services, mongod):
    def sent_for(cluster, job, code):
        count = len(services.seen)
        with Client(cluster.uri) as client:
            client.trigger(job, code)
        body = wait_for(lambda: services.seen[count:], 60)[0].body
        wait_for(lambda: not cluster.db.alerts.find_one({"next_try_at": {"$exists": True}}))
        return body.get("dedup_key"), body["event_action"]

    job = {"command": "exit $CRONCE_PAYLOAD", "notify": {"to": PAGERDUTY}}
    with Cluster(mongod) as cluster:
        cluster.write({"backup": job, "report": job})
        first = cluster.start("a")
        backup, report = sent_for(cluster, "backup", 1), sent_for(cluster, "report", 1)
        first.stop()
        second = cluster.start("b")
        assert sent_for(cluster, "backup", 0) == (backup[0], "resolve")

        # Another cluster, under the same database name.
        second.stop()
        mongod.client.drop_database(cluster.db.name)
        cluster.start("a")
        opened = {backup, report, sent_for(cluster, "backup", 1)}
        assert [action for _, action in opened] == ["trigger"] * 3
