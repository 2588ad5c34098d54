"""The alert for a missed slot, when the run that catches up is quicker than the slot's history."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.gateways import QuietHandler, serving
from tests.support.points import Point
from tests.support.waiting import wait_for


class Receiver(QuietHandler):
    def do_POST(self):
        self.server.seen.append(json.loads(self.body())["title"])
        self.answer(200)


@pytest.mark.slow
def test_a_missed_slot_is_told_of_though_the_job_has_succeeded_since(cluster):
    with serving(Receiver) as receiver:
        notify = {"to": f"json://127.0.0.1:{receiver.port}"}
        cluster.write({"job": {"every": "1h", "catchup_window": "1d", "command": "true", "notify": notify}})
        cluster.start("first").stop()
        hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
        cluster.db.job_locks.update_one({"_id": "job"}, {"$set": {"next_slot": hour - timedelta(hours=1)}})
        proxy = cluster.proxy()
        proxy.delay_requests(Point.RECORD_PASSED)
        cluster.start("second", proxy=proxy, env={"NO_PROXY": "*"})
        wait_for(lambda: cluster.lock("job").get("last_success_at"))
        proxy.heal()

        wait_for(lambda: len(receiver.seen) == 2)
        assert receiver.seen == ["Cronce: job missed a slot", "Cronce: job has recovered"]
