"""How each contender is set up and started."""

import json
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import cronce
from benchmarks import bare_queue
from benchmarks.peers import Cronstable, Dbos, PgQueuer
from benchmarks.rig import NODES, UNLIMITED, Rig
from cronce.local.child import Child
from tests.support.cluster import CRONCE
from tests.upgrade.releases import RELEASES, Release

_AGENDA = Path(__file__).with_name("agenda")
_ENQUEUE_AT_ONCE = 10_000


def every(period: int, offset: int = 0) -> str:
    return f"{offset}-59/{period} * * * * *" if offset else f"*/{period} * * * * *"


@dataclass(frozen=True)
class Cronce:
    nodes: int = NODES
    aged: bool = False
    release: Release | None = None
    """Its nodes in place of today's. The client that fills a queue is today's either way."""
    places: int | None = 1000
    """`max_running_per_node` for a queue. None leaves the default."""
    round_trip_ms: int | None = None
    delayed_queues: int = 0
    """Other queues, each with a message that is due in an hour."""
    priorities: tuple[int, ...] = (0,)
    """A queue's messages have each in turn, in runs of 10,000."""

    @classmethod
    def last_release(cls, **settings: Any) -> "Cronce":
        RELEASES[-1].install()
        return cls(release=RELEASES[-1], **settings)

    @property
    def name(self) -> str:
        return f"release {self.release.name}" if self.release else "Cronce"

    @property
    def command(self) -> list[str]:
        return self.release.command() if self.release else CRONCE

    @property
    def settings(self) -> str:
        extras = {
            "versions differ": self.aged,
            "default settings": self.places is None,
            f"{self.round_trip_ms} ms away": self.round_trip_ms is not None,
            f"{self.delayed_queues} other queues": self.delayed_queues,
            "priorities": any(self.priorities),
        }
        return ", ".join([f"{self.nodes} nodes", *(words for words, on in extras.items() if on)])

    def declare(self, rig: Rig, jobs: dict[str, dict[str, Any]]) -> None:
        """Starts its nodes with these jobs."""
        self.redeclare(rig, jobs)
        self._start(rig)

    def redeclare(self, rig: Rig, jobs: dict[str, dict[str, Any]]) -> None:
        """Its nodes reload by themselves."""
        rig.cluster.write(jobs, **({"max_running_per_node": self.places} if self.places else {}))

    def schedule(self, rig: Rig, jobs: int, period: int, offset: int = 0) -> None:
        job = {"schedule": every(period, offset), "call": "benchmarks.probe:scheduled"}
        rig.cluster.write({f"job-{n}": job for n in range(jobs)}, max_running_per_node=UNLIMITED)
        if self.aged:
            rig.start_cronce(1, command=self.command)[0].stop()
            age = {"$toInt": {"$multiply": [{"$rand": {}}, 1_000_000]}}
            rig.cluster.db.job_locks.update_many({}, [{"$set": {"version": {"$add": ["$version", age]}}}])
        self._start(rig)

    def schedule_commands(self, rig: Rig, commands: dict[str, str], period: int) -> None:
        self.declare(
            rig, {name: {"schedule": every(period), "command": line} for name, line in commands.items()}
        )

    def fill_queue(self, rig: Rig, tasks: int) -> Callable[[], object]:
        """Returns what lets the nodes at the tasks."""
        delayed = [f"delayed-{n}" for n in range(self.delayed_queues)]
        job = {"call": "benchmarks.probe:queued", "batch": 1}
        self.declare(rig, dict.fromkeys(("task", *delayed), job))
        client = cronce.Client(rig.cluster.uri)
        for name in delayed:
            client.enqueue(name, delay=3600)
        client.pause("task")
        for first, priority in zip(range(0, tasks, _ENQUEUE_AT_ONCE), cycle(self.priorities)):
            client.enqueue_many("task", range(first, min(first + _ENQUEUE_AT_ONCE, tasks)), priority=priority)

        def release() -> None:
            client.resume("task")
            client.close()

        return release

    def _start(self, rig: Rig) -> None:
        rig.start_cronce(self.nodes, command=self.command, round_trip_ms=self.round_trip_ms)


@dataclass(frozen=True)
class CronceByKey(Cronce):
    """One job, with schedules in place of jobs."""

    name = "Cronce, by key"

    def schedule(self, rig: Rig, jobs: int, period: int, offset: int = 0) -> None:
        rig.cluster.allow_new_features()
        self.declare(rig, {"report": {"call": "benchmarks.probe:keyed"}})
        with cronce.Client(rig.cluster.uri) as client:
            for number in range(jobs):
                client.schedule("report", f"key-{number}", cron=every(period, offset))


@dataclass(frozen=True)
class Agenda:
    """Concurrency limits are lifted, indexes are on, and writes are as durable as Cronce's."""

    poll_ms: int
    shared_definition: bool = False
    """Many jobs of one name, which Agenda finds with one query a poll instead of one each."""
    lock_limit: int = 0
    remove_finished: bool = False
    unsorted: bool = False
    """Give up oldest-first, and add an index with which a claim need not pass over the locked jobs."""
    name = "Agenda"

    @property
    def settings(self) -> str:
        extras = {
            "one definition": self.shared_definition,
            f"lock limit {self.lock_limit}": self.lock_limit,
            "unsorted": self.unsorted,
            "no history": self.remove_finished,
        }
        return ", ".join([f"polls every {self.poll_ms} ms", *(words for words, on in extras.items() if on)])

    def schedule(self, rig: Rig, jobs: int, period: int) -> None:
        self._start(rig, jobs=jobs, period=period, sharedDefinition=self.shared_definition)

    def fill_queue(self, rig: Rig, tasks: int) -> Callable[[], object]:
        nodes = self._start(rig, tasks=tasks)
        return lambda: [node.signal(signal.SIGUSR2) for node in nodes]

    def _start(self, rig: Rig, **work: Any) -> list[Child]:
        install_agenda()
        options = {
            "processEvery": self.poll_ms,
            "defaultLockLimit": self.lock_limit,
            "removeOnComplete": self.remove_finished,
        }
        setup = work | {"uri": rig.cluster.uri, "unsorted": self.unsorted, "options": options}
        if self.unsorted:
            rig.cluster.db.agendaJobs.create_index(["name", "lockedAt", "nextRunAt"])
        return [
            rig.start_peer(["node", _AGENDA / "node.js", json.dumps(setup | {"position": position})])
            for position in range(NODES)
        ]


@dataclass(frozen=True)
class Bare:
    name: str
    settings: str

    def schedule(self, rig: Rig, jobs: int, period: int) -> None:
        program = [sys.executable, "-m", "benchmarks.bare_node", self.name, rig.cluster.uri]
        for position in range(NODES):
            rig.start_peer([*program, position, NODES, jobs, period])


@dataclass(frozen=True)
class BareQueue:
    name = "bare loop"
    settings = "claims 1,000, stores their history, marks them done"

    def fill_queue(self, rig: Rig, tasks: int) -> Callable[[], object]:
        bare_queue.fill(rig.cluster.db, tasks, NODES)
        program = [sys.executable, "-m", "benchmarks.bare_queue", rig.cluster.uri]
        nodes = [rig.start_peer([*program, position]) for position in range(NODES)]
        return lambda: [node.signal(signal.SIGUSR2) for node in nodes]


EVERY_NODE = Bare("every-node", "each node tries each lock")
FLOOR = Bare("floor", "batched claims and nothing else")

Contender = Cronce | Agenda | Bare | BareQueue | PgQueuer | Cronstable | Dbos


@cache
def install_agenda() -> None:
    if not (shutil.which("node") and shutil.which("npm")):
        sys.exit("Agenda needs Node.js 20 or later with npm. Install them, or pass --no-peers.")
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(install, cwd=_AGENDA, check=True, stdout=subprocess.DEVNULL)
