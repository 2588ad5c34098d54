"""What the storm sees for itself: how MongoDB takes writes, who holds what, and whether CPUs are short."""

import json
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from tests.chaos.evidence import Conditions, Hold, Write

_EVERY = 0.25


class Lookout:
    """It adds to `conditions` until it is stopped."""

    def __init__(
        self, uri: str, conditions: Conditions, pids: Callable[[], Iterable[int]], jobs: dict[str, dict]
    ) -> None:
        self._conditions, self._pids = conditions, pids
        self._on_each_node = [name for name, keys in jobs.items() if keys.get("each_node")]
        self._has_rate_limits = any("rate_limit" in keys for keys in jobs.values())
        self._open_grants: set[tuple[str, str]] = set()
        self._client = MongoClient(uri, w="majority", journal=True, timeoutMS=2000, heartbeatFrequencyMS=500)
        self._db = self._client.get_database()
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        looks = (self._write, self._see_holders, self._see_cpu_waits)
        self._threads = [threading.Thread(target=self._repeat, args=[look], daemon=True) for look in looks]
        self._seen_holders_at = time.time()
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self._client.close()
        if self._failure:
            raise self._failure

    def _repeat(self, look: Callable[[], None]) -> None:
        try:
            while not self._stopping.is_set():
                with suppress(PyMongoError):
                    look()
                self._stopping.wait(_EVERY)
        except BaseException as error:
            self._failure = error

    def _write(self) -> None:
        """A primary that is cut off from the other members still answers, so only a write tells."""
        sent = time.time()
        self._db.lookout.update_one({"_id": "probe"}, {"$inc": {"writes": 1}}, upsert=True)
        self._conditions.writes.append(Write(sent, time.time(), self._client.primary))

    def _see_holders(self) -> None:
        asked_at, db = time.time(), self._db
        held = {(lock["_id"], lock["owner"]) for lock in db.job_locks.find({"status": "running"}, ["owner"])}
        held |= {
            (task["job"], task["owner"]) for task in db.tasks.find({"state": "running"}, ["job", "owner"])
        }
        if self._on_each_node:
            waiting = {"state": "ready", "job": {"$in": self._on_each_node}, "kind": "item"}
            held |= {
                (task["job"], json.loads(task["item"])) for task in db.tasks.find(waiting, ["job", "item"])
            }
        if self._has_rate_limits:
            grants = {
                (rate["_id"], grant["token"])
                for rate in db.rates.find()
                for grant in rate["grants"]
                if "token" in grant
            }
            held |= {(job, node) for job, _ in grants & self._open_grants for node in self._conditions.nodes}
            self._open_grants = grants
        # It began after the last look, and may last until the next.
        period = self._seen_holders_at, time.time() + _EVERY
        self._conditions.holds += [Hold(job, node, *period) for job, node in held]
        self._seen_holders_at = asked_at

    def _see_cpu_waits(self) -> None:
        for pid in self._pids():
            with suppress(OSError):  # The node is gone. Or the kernel does not count, and nothing is excused.
                _, waited = _ran_and_waited(pid)
                self._conditions.cpu_waits.setdefault(pid, []).append((time.time(), waited))
                if self._has_rate_limits:
                    self._see_children(pid, generations=2)

    def _see_children(self, parent: int, generations: int) -> None:
        for pid in map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split()):
            with suppress(OSError):
                busy = sum(_ran_and_waited(pid))
                self._conditions.busy.setdefault(pid, []).append((time.time(), busy))
                self._conditions.parents[pid] = parent
                if generations > 1:
                    self._see_children(pid, generations - 1)


def _ran_and_waited(pid: int) -> tuple[float, float]:
    ran, waited, _ = Path(f"/proc/{pid}/schedstat").read_text().split()
    return int(ran) / 1e9, int(waited) / 1e9
