"""A fresh MongoDB for one contender, and meters on everything that runs."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil

from benchmarks.probe import STARTS_VARIABLE
from benchmarks.starts import Starts
from cronce.local.child import Child
from tests.support import servers, wait_for
from tests.support.cluster import CRONCE, Cluster, NodeProcess
from tests.support.postgres import postgres

NODES = 3
UNLIMITED = 50_000
_CACHE_GB = 2
_BITS_PER_SECOND = 100e6
_STALL_SECONDS = 60


class Rig:
    def __init__(self, cluster: Cluster, cleanup: ExitStack) -> None:
        self.cluster = cluster
        self.starts = Starts(cluster.folder / "starts")
        cluster.env[STARTS_VARIABLE] = str(self.starts.path)
        self._cleanup = cleanup
        self._peers: list[Child] = []

    def start_cronce(
        self, count: int = NODES, *flags: str, command: list[str] = CRONCE, round_trip_ms: int | None = None
    ) -> list[NodeProcess]:
        """With a round trip, even of 0, they reach MongoDB through a proxy."""
        options = {"wait": False, "command": command}
        if round_trip_ms is not None:
            options["proxy"] = self.cluster.proxy()
            options["proxy"].narrow(_BITS_PER_SECOND, delay=round_trip_ms / 2000)
        nodes = [self.cluster.start(f"node-{n}", *flags, **options) for n in range(count)]
        return [node.wait_until_ready(300) for node in nodes]

    def start_peer(self, argv: Sequence[object]) -> Child:
        """A process that prints `ready` when it is."""
        log = self.cluster.folder / f"peer-{len(self._peers)}.log"
        with log.open("wb") as output:
            peer = Child(argv, env=self.cluster.env, stdout=output, stderr=subprocess.STDOUT)
        self._cleanup.callback(peer.kill)
        self._peers.append(peer)
        wait_for(lambda: "ready" in log.read_text().splitlines() or peer.poll() is not None, 300)
        if peer.poll() is not None:
            raise RuntimeError(f"{argv[0]} ended:\n{log.read_text()}")
        return peer

    def start_postgres(self) -> str:
        """Returns its URL. The meters do not count it."""
        return self._cleanup.enter_context(postgres(durable=True))

    def await_starts(self, count: int) -> Iterator[int]:
        """Yields the progress. It ends early if that stalls; the tally then shows what is missing."""
        seen, progressed_at = 0, time.monotonic()
        while seen < count and time.monotonic() < progressed_at + _STALL_SECONDS:
            time.sleep(0.25)
            if (now_seen := self.starts.count()) > seen:
                seen, progressed_at = now_seen, time.monotonic()
                yield seen

    def processes(self) -> list[psutil.Process]:
        """The contender's nodes with all their helpers."""
        pids = [node.pid for node in self.cluster.nodes if node.alive]
        pids += [peer.pid for peer in self._peers if peer.poll() is None]
        roots = [psutil.Process(pid) for pid in pids]
        return [process for root in roots for process in (root, *root.children(recursive=True))]

    def memory_mb(self) -> float:
        """Resident memory. Pages that the processes share count once for each."""
        total = 0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 1e6

    def meters(self) -> dict[str, float]:
        """Totals that only grow."""
        status = self.cluster.db.command("serverStatus")
        documents, statements = status["metrics"]["document"], status["opcounters"]
        return {
            "node_cpu_ms": _cpu_ms(self.processes()),
            "mongodb_cpu_ms": _cpu_ms([psutil.Process(self.cluster.server.members[0].pid)]),
            "documents_written": sum(documents[kind] for kind in ("inserted", "updated", "deleted")),
            "write_statements": sum(statements[kind] for kind in ("insert", "update", "delete"))
            + status["metrics"]["commands"]["findAndModify"]["total"],
        }

    def requests(self) -> int:
        """All that MongoDB has received."""
        return self.cluster.db.command("serverStatus")["network"]["numRequests"]

    def examined(self) -> int:
        """Index entries."""
        return self.cluster.db.command("serverStatus")["metrics"]["queryExecutor"]["scanned"]

    def operations(self) -> int:
        """Commands, reads and writes. Each statement of a batch counts."""
        counters = self.cluster.db.command("serverStatus")["opcounters"]
        return sum(counters[kind] for kind in ("command", "query", "getmore", "insert", "update", "delete"))

    def used_since(self, before: dict[str, float], per: float) -> dict[str, Any]:
        used = {name: (value - before[name]) / per for name, value in self.meters().items()}
        return used | {"cpu_ms": used["node_cpu_ms"] + used["mongodb_cpu_ms"]}


def _cpu_ms(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total * 1000


@contextmanager
def fresh_rig() -> Iterator[Rig]:
    with (
        servers.replica_set(cache_gb=_CACHE_GB) as server,
        Cluster(server, fork=False) as cluster,
        ExitStack() as cleanup,
    ):
        yield Rig(cluster, cleanup)
