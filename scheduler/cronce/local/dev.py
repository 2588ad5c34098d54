"""`cronce dev`: a local MongoDB and several nodes that share this terminal."""

import fcntl
import os
import signal
import string
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

from cronce.errors import CronceError, DatabaseError, UsageError
from cronce.local.child import Child
from cronce.local.mongod import Mongod, find_mongod, start_replica_set
from cronce.local.ports import LISTENER_VARIABLE, LOOPBACK, listen_on_loopback
from cronce.local.state import FOLDER, claim_folder, publish
from cronce.runners.system import describe_exit, python_module

_MOST_NODES = len(string.ascii_lowercase)
_MONGO_PORT, _HTTP_PORT = 27420, 8420
_SHUTDOWN_SECONDS = 10
# After its runs are told to stop, a node still waits out their `kill_grace` and stores the outcomes.
_FAREWELL_SECONDS = 15
# If we are killed the nodes die first, and their supervisors need MongoDB to end their leases.
_MONGO_LINGER_SECONDS = 3
_POLL_SECONDS = 0.1


def run_dev(config: Path, nodes: int) -> int:
    """Run until a signal asks for the end, and return the exit status."""
    if not 1 <= nodes <= _MOST_NODES:
        raise UsageError(f"--nodes is {nodes}, and must be from 1 to {_MOST_NODES}.")
    try:
        with ExitStack() as cleanup:
            return _Dev(cleanup).run(config, nodes)
    except KeyboardInterrupt:
        return 0
    except OSError as error:
        raise CronceError(f"Could not run a local cluster in {FOLDER.absolute()}: {error}") from None


class _Dev:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._nodes: dict[str, Child] = {}
        self._dashboards: dict[str, str] = {}
        """Every node serves one, so that whichever is killed, another can show it."""
        self._signals = 0
        self._starting = True

    def run(self, config: Path, count: int) -> int:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            self._cleanup.callback(signal.signal, number, signal.signal(number, self._on_signal))
        state = self._cleanup.enter_context(claim_folder())
        server = self._start_mongodb()
        self._starting = False
        self._cleanup.callback(self._stop_nodes)
        self._start_nodes(config, count, server, state)
        while not self._signals:
            if server.child and (status := server.child.poll()) is not None:
                # Without MongoDB the nodes cannot store outcomes, so there is nothing to wait for.
                for node in self._nodes.values():
                    node.kill()
                raise DatabaseError(server.explain_exit(status))
            for name, status in self._reap():
                going_on = f"; still running: {', '.join(self._nodes)}" if self._nodes else ""
                _say(f"{name} ended ({describe_exit(status)}){going_on}")
                if self._nodes:
                    _say(
                        f"See it on the dashboard at http://{self._dashboards[next(iter(self._nodes))]}/nodes"
                    )
            if not self._nodes:
                _say("No node is left, so MongoDB stops too.")
                return 1
            time.sleep(_POLL_SECONDS)
        return 0

    def _on_signal(self, _number: int, _frame: object) -> None:
        self._signals += 1
        if self._starting and self._signals == 1:
            raise KeyboardInterrupt

    def _start_mongodb(self) -> Mongod:
        program = find_mongod()
        # `mongod` inherits this lock, so we wait here for the one that a killed `dev` left lingering.
        with (FOLDER / "mongod.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _say("Waiting for the previous MongoDB of this folder to end")
                fcntl.flock(lock, fcntl.LOCK_EX)
            small = ["--wiredTigerCacheSizeGB", "0.25", "--oplogSize", "128"]
            server = Mongod(program, FOLDER.absolute(), small, _MONGO_PORT)
            self._cleanup.callback(server.stop)
            start_replica_set(server, linger=_MONGO_LINGER_SECONDS, pass_fds=[lock.fileno()])
        return server

    def _start_nodes(self, config: Path, count: int, server: Mongod, state: TextIO) -> None:
        uri = f"mongodb://{server.address}/cronce?directConnection=true"
        publish(state, uri=uri)
        # The usual ports go with MongoDB's, or the address of a killed node could lead to a second cluster.
        usual = server.port == _MONGO_PORT
        for number, letter in enumerate(string.ascii_lowercase[:count]):
            self._start_node(f"node-{letter}", config, uri, _HTTP_PORT + number if usual else 0)
        processes = ", ".join(f"{name} (pid {node.pid})" for name, node in self._nodes.items())
        _say(
            f"Dashboard  http://{self._dashboards['node-a']}\n"
            f"MongoDB    {uri}\n"
            f"Nodes      {processes}\n"
            "In another terminal in this folder, try `cronce status`, or kill a node. Ctrl-C stops it all.\n"
        )

    def _start_node(self, name: str, config: Path, uri: str, preferred_port: int) -> None:
        # It gets the socket, as a port that is free now may be taken before its imports are done.
        with listen_on_loopback(preferred_port) as listener:
            self._dashboards[name] = f"{LOOPBACK}:{listener.getsockname()[1]}"
            flags = ["--name", name, "--config", config, "--shutdown-timeout", f"{_SHUTDOWN_SECONDS}s"]
            self._nodes[name] = Child(
                python_module("cronce", "start", *flags, "--http", self._dashboards[name]),
                env=os.environ | {"CRONCE_MONGO_URI": uri, LISTENER_VARIABLE: str(listener.fileno())},
                pass_fds=[listener.fileno()],
            )

    def _reap(self) -> list[tuple[str, int]]:
        ended = [(name, status) for name, node in self._nodes.items() if (status := node.poll()) is not None]
        for name, _ in ended:
            del self._nodes[name]
        return ended

    def _stop_nodes(self) -> None:
        """A first signal lets runs finish, a second stops them, and a third kills the nodes."""
        self._reap()
        if self._nodes:
            _say(f"Stopping. Runs have {_SHUTDOWN_SECONDS}s to finish; Ctrl-C again stops them now.")
        deadline = time.monotonic() + _SHUTDOWN_SECONDS + _FAREWELL_SECONDS
        passed_on = 0
        while self._nodes and self._signals < 3 and time.monotonic() < deadline:
            if passed_on < max(self._signals, 1):
                passed_on += 1
                for node in self._nodes.values():
                    node.signal(signal.SIGTERM)
                    node.signal(signal.SIGCONT)
            time.sleep(_POLL_SECONDS)
            self._reap()
        for node in self._nodes.values():
            node.kill()
        if self._nodes:
            time.sleep(_MONGO_LINGER_SECONDS)


def _say(message: str) -> None:
    # After SIGHUP the terminal is gone, and the clean-up must go on without it.
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)
