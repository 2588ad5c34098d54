"""DBOS's side of a burst of schedules, for the peers' environment: `URL NUMBER SCHEDULES CRON`.

Node 0 creates the schedules. They feed a queue that is polled every 50 ms, in place of the default second.
"""

import signal
import sys
import time
from datetime import datetime

from dbos import DBOS

from benchmarks.probe import note

_QUEUE = "burst"


def main(url: str, number: str, schedules: str, cron: str) -> None:
    identity = {"name": "benchmark", "executor_id": f"node-{number}", "application_version": "1"}
    DBOS(config=identity | {"system_database_url": url, "log_level": "ERROR"})

    @DBOS.workflow()
    async def keyed(slot: datetime, key: str) -> None:
        note(time.time(), key, slot.timestamp())

    DBOS.launch()
    DBOS.register_queue(_QUEUE, polling_interval_sec=0.05)
    if number == "0":
        shared = {"workflow_fn": keyed, "schedule": cron, "queue_name": _QUEUE}
        keys = (f"key-{n}" for n in range(int(schedules)))
        DBOS.apply_schedules([shared | {"schedule_name": key, "context": key} for key in keys])
    print("ready", flush=True)
    signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
