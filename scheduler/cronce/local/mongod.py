"""Finding `mongod`, and running it on loopback."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cronce.errors import CronceError, DatabaseError
from cronce.local.child import Child
from cronce.local.conda import FetchError, fetch
from cronce.local.ports import LOOPBACK, free_port
from cronce.runners.system import describe_exit

FETCHED_VERSION = "8.0"
OLDEST_MAJOR = 5
REPLICA_SET = "cronce"

_HOW_TO_INSTALL = f"""\
Install MongoDB {OLDEST_MAJOR}.0 or later, so that `mongod` is on PATH:
  macOS   brew tap mongodb/brew && brew install mongodb-community
  Linux   https://www.mongodb.com/docs/manual/administration/install-on-linux/
  conda   conda install -c conda-forge mongodb
Or use a MongoDB that you already have: cronce start --mongo-uri URI"""
# Its exit status does not tell: it aborts if it could bind the port and another server listened first.
_PORT_TAKEN = b"Address already in use"
_RSEQ = "glibc.pthread.rseq"
# Long enough to replay the journal after a crash.
_START_SECONDS = 120


def find_mongod() -> Path:
    """The one on PATH if it works and is new enough, else conda-forge's."""
    if (installed := shutil.which("mongod")) and _major_version(installed) >= OLDEST_MAJOR:
        return Path(installed)
    try:
        return fetch_mongod(FETCHED_VERSION)
    except FetchError as error:
        lack = f"{installed} is too old or does not run" if installed else "There is no mongod on PATH"
        raise CronceError(f"{lack}. {error}\n{_HOW_TO_INSTALL}") from None


def fetch_mongod(version: str) -> Path:
    return fetch(f"mongodb {version}.*") / "mongod"


def _major_version(program: str) -> int:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
        if match := re.search(rb"db version v(\d+)", said):
            return int(match[1])
    return 0


def with_glibc_rseq(environment: Mapping[str, str]) -> dict[str, str]:
    """On Linux 6.19 and later, MongoDB 8 fails if glibc leaves restartable sequences to its allocator."""
    tunables = environment.get("GLIBC_TUNABLES", "").split(":")
    others = [one for one in tunables if one and not one.startswith(f"{_RSEQ}=")]
    return {**environment, "GLIBC_TUNABLES": ":".join([*others, f"{_RSEQ}=1"])}


class Mongod:
    """One server, with its data and its log in `folder`."""

    def __init__(
        self, program: Path, folder: Path, options: Sequence[object] = (), port: int | None = None
    ) -> None:
        self.program, self.folder, self.options = program, folder, list(options)
        self.port = free_port(port)
        self.log = folder / "mongod.log"
        self.child: Child | None = None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def start(self, *, may_move: bool = True, **child_options: Any) -> None:
        """Return once it listens. With `may_move`, take another port if someone was quicker to this one."""
        moves = 5 if may_move else 0
        while (status := self._launch(child_options)) is not None:
            if not moves or _PORT_TAKEN not in self.log.read_bytes():
                raise DatabaseError(f"MongoDB did not start. {self.explain_exit(status)}")
            self.port, moves = free_port(), moves - 1

    def stop(self) -> None:
        if self.child:
            self.child.stop(timeout=30)

    def explain_exit(self, status: int) -> str:
        complaint = ""
        for line in self.log.read_text(errors="replace").splitlines():
            try:
                entry = json.loads(line)
                if entry["s"] in ("E", "F"):
                    complaint = f"{entry['msg']} {entry.get('attr', '')}"
                    break
            except (ValueError, TypeError, KeyError):
                complaint = complaint or line
        because = f": {complaint.strip()[:500]}" if complaint else ""
        return f"mongod ended ({describe_exit(status)}){because}. Its log is {self.log}"

    def _own_options(self) -> list[object]:
        data = self.folder / "data"
        data.mkdir(exist_ok=True)
        return [
            *("--dbpath", data),
            # A member would otherwise wait 15 s at SIGTERM for clients to move to other members.
            *("--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
        ]

    def _launch(self, child_options: dict[str, Any]) -> int | None:
        self.folder.mkdir(parents=True, exist_ok=True)
        argv = [self.program, "--bind_ip", LOOPBACK, "--port", self.port, "--nounixsocket"]
        argv += [*self._own_options(), *self.options]
        child_options = child_options | {"env": with_glibc_rseq(child_options.get("env", os.environ))}
        with self.log.open("wb") as log:
            self.child = Child(argv, stdout=log, stderr=subprocess.STDOUT, **child_options)
        deadline = time.monotonic() + _START_SECONDS
        # The log, not the port: whatever answers there may be somebody else's server.
        while b"Waiting for connections" not in self.log.read_bytes():
            if (status := self.child.poll()) is not None:
                return status
            if time.monotonic() > deadline:
                return self.child.kill()
            time.sleep(0.05)
        return None


def start_replica_set(server: Mongod, **child_options: Any) -> None:
    """Run the server as the only member of a replica set, which change streams need."""
    from cronce.store.replica_set import form_replica_set

    server.options += ["--replSet", REPLICA_SET]
    server.start(**child_options)
    form_replica_set(REPLICA_SET, [server.address])
