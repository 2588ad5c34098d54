"""Real `cronce start` processes, with a folder and a database of their own."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pymongo
import yaml
from pymongo.errors import PyMongoError

from cronce.local.child import Child
from cronce.store import schema
from tests.support import points
from tests.support.clocks import WrongClock
from tests.support.forked import Forked, ForkServer
from tests.support.ledger import Ledger
from tests.support.log_pipe import LogPipe
from tests.support.processes import Family, freeze_tree, kill_all
from tests.support.proxy import Proxy
from tests.support.servers import Server
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
CRONCE = [sys.executable, "-m", "cronce"]


def plain_environment() -> dict[str, str]:
    """Ours, without whatever would point Cronce at the developer's own cluster."""
    return {name: value for name, value in os.environ.items() if not name.startswith("CRONCE_")}


_PATH = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("site")), str(ROOT)])}
_FORKS = ForkServer(plain_environment() | _PATH)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


class NodeProcess:
    def __init__(
        self, cluster: "Cluster", name: str, child: Child | Forked, log: Path, clock: WrongClock | None
    ):
        self.name, self.pid, self.log_file, self.clock = name, child.pid, log, clock
        self._cluster, self._child = cluster, child
        self.log_pipe: LogPipe | None = None

    def __repr__(self) -> str:
        return f"<node {self.name}, pid {self.pid}>"

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def events(self, action: str | None = None) -> list[dict[str, Any]]:
        """The log lines of a node that was started with `--log-format json`."""
        lines = [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if action in (None, line.get("action"))]

    def lease(self) -> dict[str, Any] | None:
        return self._cluster.db.nodes.find_one({"name": self.name, "pid": self.pid})

    def descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.pid).children(recursive=True)

    def rejoined(self, old_lease: dict[str, Any]) -> bool:
        """It is ready again, under another lease."""
        others = {"pid": self.pid, "ready": True, "_id": {"$ne": old_lease["_id"]}}
        return self._cluster.db.nodes.count_documents(others) > 0

    def wait_until_ready(self, timeout: float = 60) -> "NodeProcess":
        def ready() -> bool:
            if (status := self._child.poll()) is not None:
                raise RuntimeError(f"{self.name} exited with status {status}:\n{self.log()}")
            return bool((self.lease() or {}).get("ready"))

        wait_for(ready, timeout, what=f"{self.name} to be ready", tolerate=(PyMongoError,))
        return self

    def signal(self, number: int) -> None:
        self._child.signal(number)

    def freeze(self) -> None:
        """The node process alone: its supervisor and its jobs go on."""
        self.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def wait(self, timeout: float = 60) -> int:
        return self._child.wait(timeout)

    def stop(self, timeout: float = 60) -> int:
        """SIGTERM, and the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        """`kill -9` of the node process alone."""
        self.signal(signal.SIGKILL)
        self.wait()

    def lose_host(self) -> None:
        """Everything is frozen before anything dies, so that nothing says farewell."""
        if self.alive:
            # Children first: a stopped group that loses its parent is sent SIGCONT.
            kill_all(reversed(freeze_tree(self.pid)))
        self.wait()


class Cluster:
    def __init__(self, server: Server, *, fork: bool = True) -> None:
        """Without `fork`, every node and command does its own imports, as it does for a user."""
        self.server, self._fork = server, fork
        self.folder = Path(tempfile.mkdtemp(prefix="cronce-cluster-")).resolve()
        self.folder.chmod(0o755)  # For jobs with `user`.
        self.config = self.folder / "cronce.yaml"
        self.db = server.client.get_database(
            f"test_{secrets.token_hex(6)}", write_concern=pymongo.WriteConcern("majority")
        )
        self.uri = server.uri(self.db.name)
        self.ledger = Ledger(self.folder / "ledger")
        self.nodes: list[NodeProcess] = []
        self.family = Family()
        self._proxies: list[Proxy] = []
        self.env = plain_environment() | self.family.env | _PATH
        self.env |= {"CRONCE_MONGO_URI": self.uri, "COLUMNS": "200"}

    def write(self, jobs: dict[str, Any], **cluster_settings: Any) -> Path:
        return self.write_config({"jobs": jobs} | ({"cluster": cluster_settings} if cluster_settings else {}))

    def write_config(self, document: dict[str, Any] | str, name: str = "cronce.yaml") -> Path:
        """A whole file, replaced in one step."""
        if not isinstance(document, str):
            document = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        draft.write_text(document)
        return draft.replace(path)

    def allow_new_features(self) -> None:
        """Saves the first nodes the seconds that raising the schema version takes."""
        self.db.meta.replace_one({"_id": "schema"}, {"version": schema.VERSION}, upsert=True)

    def proxy(self) -> Proxy:
        """A proxy before every member, for `start(proxy=...)`."""
        aliases = self.server.switchboard and self.server.switchboard.ports
        self._proxies.append(Proxy(*(member.port for member in self.server.members), aliases=aliases))
        return self._proxies[-1]

    def start(
        self,
        name: str,
        *flags: object,
        env: dict[str, str] | None = None,
        clock: float | None = None,
        uri: str | None = None,
        config: Path | str | None = None,
        proxy: Proxy | None = None,
        wait: bool = True,
        command: list[str] | None = None,
        piped: bool = False,
    ) -> NodeProcess:
        """`clock` is how many seconds fast the node is; `node.clock.set` steps it later.

        If it is `piped`, its log reaches the file through `node.log_pipe`.
        """
        stem = self.folder / f"node-{len(self.nodes)}"
        command = command or (points.COMMAND if proxy else CRONCE)
        wrong_clock = None if clock is None else WrongClock(stem.with_suffix(".clock"), clock)
        environment = self.env | {"CRONCE_MONGO_URI": uri or self.uri}
        environment |= (wrong_clock.env if wrong_clock else {}) | (proxy.env if proxy else {}) | (env or {})
        args = ["start", "--name", name, *(["--config", config] if config else []), *flags]
        pipe = LogPipe(stem.with_suffix(".log")) if piped else None
        with pipe.inlet if pipe else stem.with_suffix(".log").open("ab") as log, open(os.devnull) as nothing:
            if self._fork and command in (CRONCE, points.COMMAND) and _FORKS.suits(environment):
                child = Forked(_FORKS, [command[-1], *args], self.folder, environment, (nothing, log, log))
            else:
                child = Child([*command, *args], cwd=self.folder, env=environment, stdout=log, stderr=log)
        node = NodeProcess(self, name, child, stem.with_suffix(".log"), wrong_clock)
        node.log_pipe = pipe
        self.nodes.append(node)
        return node.wait_until_ready() if wait else node

    def start_all(self, *names: str, flags: tuple[object, ...] = (), **options: Any) -> list[NodeProcess]:
        nodes = [self.start(name, *flags, wait=False, **options) for name in names]
        return [node.wait_until_ready() for node in nodes]

    def node(self, name: str) -> NodeProcess:
        """The latest process of this name, such as a lock's `owner`."""
        return next(node for node in reversed(self.nodes) if node.name == name)

    def cli(
        self,
        *args: object,
        check: bool = True,
        env: dict[str, str] | None = None,
        input: str = "",
        timeout: float = 120,
    ) -> subprocess.CompletedProcess[str]:
        options = {"cwd": self.folder, "env": self.env | (env or {}), "input": input, "timeout": timeout}
        if self._fork and _FORKS.suits(options["env"]):
            result = _FORKS.run(["cronce", *args], **options)
        else:
            result = subprocess.run([*CRONCE, *map(str, args)], capture_output=True, text=True, **options)
        if check and result.returncode:
            raise AssertionError(f"{args} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result

    def json(self, *args: object) -> Any:
        return json.loads(self.cli(*args, "--json").stdout)

    def runs(self, job: str | None = None, **filter: Any) -> list[dict[str, Any]]:
        """Stored history, oldest first."""
        return list(self.db.runs.find(filter | ({"job": job} if job else {})).sort(["slot", "attempt"]))

    def lock(self, job: str) -> dict[str, Any] | None:
        return self.db.job_locks.find_one({"_id": job})

    def logs(self, lines: int = 80) -> str:
        tails = ("\n".join(node.log().splitlines()[-lines:]) for node in self.nodes)
        return "\n".join(f"--- {node} ---\n{tail}" for node, tail in zip(self.nodes, tails, strict=True))

    def close(self) -> None:
        for node in self.nodes:
            node.lose_host()
            # libfaketime leaves these when it is killed, and they trip a later process with the same id.
            for name in (f"faketime_shm_{node.pid}", f"sem.faketime_sem_{node.pid}") if node.clock else ():
                Path("/dev/shm", name).unlink(missing_ok=True)
        self.family.kill()
        for proxy in self._proxies:
            proxy.close()
        if all(member.answers for member in self.server.members):
            with suppress(PyMongoError), pymongo.timeout(10):
                self.server.client.drop_database(self.db.name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            print(self.logs(), file=sys.stderr)
        self.close()
