"""Alerts about steps that have followers, that skip, or that fan out."""

import threading

import pytest

from tests.cluster.step_jobs import settle, steer, step
from tests.cluster.test_alerts import Webhook
from tests.support.waiting import wait_for


@pytest.fixture
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def play(cluster, client, job, *orders):
    steer(cluster, *orders)
    client.trigger(job)
    settle(cluster)


def test_a_pipeline_whose_later_step_failed_is_no_success_and_no_recovery(cluster, client, webhook):
    notify = {"to": webhook.url("ops"), "events": ["failure", "recovery", "success"]}
    cluster.write({"extract": step(cluster, notify=notify), "load": step(cluster, "extract")})
    cluster.start("a")
    play(cluster, client, "extract", "extract.fail")
    play(cluster, client, "extract", "load.fail")
    alerts = cluster.db.alerts
    wait_for(lambda: alerts.find_one({"event": "success", "held_until": None, "next_try_at": None}))
    wait_for(lambda: webhook.titles("ops"))
    assert webhook.titles("ops") == ["extract failed"]

    steer(cluster)
    client.retry(cluster.runs("load")[0]["_id"])
    wait_for(lambda: len(webhook.titles("ops")) == 2)
    play(cluster, client, "extract")
    wait_for(lambda: len(webhook.titles("ops")) == 3)
    assert webhook.titles("ops") == ["extract failed", "extract has recovered", "extract succeeded"]


def test_a_skip_makes_no_failure_good_and_a_failed_fan_out_names_its_items(cluster, client, webhook):
    notify = {"to": webhook.url("ops"), "events": ["failure", "recovery", "success"]}
    jobs = {"load": step(cluster, notify=notify, expect_success_every="1h")}
    cluster.write(jobs | {"wide": step(cluster, notify=notify, for_each=[f"shop-{n}" for n in range(12)])})
    cluster.start("a")
    play(cluster, client, "load", "load.fail")
    play(cluster, client, "load", "load.skip")
    play(cluster, client, "wide", "wide.fail")
    wait_for(lambda: len(webhook.titles("ops")) == 2)

    assert [alert["event"] for alert in cluster.db.alerts.find()] == ["failure"] * 2
    assert {row["job"]: row["condition"] for row in client.status()}["load"] == "failing"
    (message,) = (alert["message"] for alert in webhook.received["ops"] if "wide" in alert["title"])
    named = [line for line in message.splitlines() if line.startswith("- ")]
    assert len(named) == 10
    assert all(line.endswith(f"failing as asked, at {line.split(chr(34))[1]}") for line in named)
    assert "and 2 more" in message
