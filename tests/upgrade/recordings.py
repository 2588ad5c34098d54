"""Opening what a release has recorded, with that release or with today's code."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from tests.cluster.test_alerts import Webhook
from tests.support.cluster import Cluster
from tests.upgrade import dump
from tests.upgrade.releases import Release
from tests.web.serving import Site

OUTAGE = timedelta(hours=2)
"""Longer than the recording's retry delays, and shorter than the life of its history and its alerts."""
EVERY = 2
"""The seconds between the slots of its scheduled jobs."""


@contextmanager
def set_up(cluster: Cluster, release: Release, script: str) -> Iterator[Webhook]:
    """The release's jobs, the script that they all run, and the receiver of their alerts."""
    cluster.write_config((release.folder / "cronce.yaml").read_text())
    (cluster.folder / "work.sh").write_text(script)
    with Webhook() as webhook:
        threading.Thread(target=webhook.serve_forever, args=[0.05], daemon=True).start()
        cluster.env["ALERT_URL"] = webhook.url("alerts")
        try:
            yield webhook
        finally:
            webhook.shutdown()


def load_database(cluster: Cluster, release: Release) -> None:
    dump.load(cluster.db, release.folder / "database.jsonl", OUTAGE, timedelta(seconds=EVERY))


def ask(cluster: Cluster, python: str, module: str, *arguments: object):
    """The JSON that one of this folder's modules prints."""
    argv = [python, "-m", f"tests.upgrade.{module}", *map(str, arguments)]
    result = subprocess.run(argv, cwd=cluster.folder, env=cluster.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def take_surface(cluster: Cluster, release: Release, python: str = sys.executable) -> dict:
    # Only `report` goes on failing, so that the metrics of a failing job are there.
    with set_up(cluster, release, '[ "$CRONCE_JOB" != report ]'):
        load_database(cluster, release)
        with Site(cluster, command=[python, "-m", "cronce"]) as site:
            return ask(cluster, python, "surface", site.url)
