"""The contenders that are written in Python, and do without MongoDB."""

import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from benchmarks.rig import NODES, Rig


@dataclass(frozen=True)
class PgQueuer:
    """Its commits are flushed to disk, as Cronce's are. It keeps a log of what ran."""

    batch: int
    name = "PgQueuer"

    @property
    def settings(self) -> str:
        return f"{NODES} workers, batches of {self.batch:,}"

    def fill_queue(self, rig: Rig, tasks: int) -> Callable[[], object]:
        program, url = [_programs() / "python", "-m", "benchmarks.pgqueuer_node"], rig.start_postgres()
        subprocess.run([*program, "fill", url, str(tasks)], env=rig.cluster.env, check=True)
        workers = [rig.start_peer([*program, "work", url, self.batch]) for _ in range(NODES)]
        return lambda: [worker.signal(signal.SIGUSR2) for worker in workers]


@dataclass(frozen=True)
class Cronstable:
    name = "cronstable"
    settings = "1 node, no lock"

    def schedule_commands(self, rig: Rig, commands: dict[str, str], period: int) -> None:
        when = {"second": f"*/{period}"}
        jobs = [{"name": name, "command": line, "schedule": dict(when)} for name, line in commands.items()]
        config = rig.cluster.folder / "cronstable.yaml"
        config.write_text(yaml.safe_dump({"jobs": jobs}))
        rig.start_peer(["sh", "-c", 'echo ready; exec "$0" -c "$1"', _programs() / "cronstable", config])


@dataclass(frozen=True)
class Dbos:
    """It delays each firing at random, by up to a tenth of the period."""

    name = "DBOS"
    settings = f"{NODES} nodes, polling every 50 ms"

    def schedule(self, rig: Rig, jobs: int, period: int) -> None:
        program, url = [_programs() / "python", "-m", "benchmarks.dbos_node"], rig.start_postgres()
        # Node 0 comes last, so that the others have started when there are schedules.
        for number in reversed(range(NODES)):
            rig.start_peer([*program, url, number, jobs, f"*/{period} * * * * *"])


@cache
def _programs() -> Path:
    environment, pins = Path(sys.prefix, "peers"), Path(__file__).with_name("peers.txt")
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    pip = [environment / "bin" / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--requirement", pins], check=True)
    return environment / "bin"
