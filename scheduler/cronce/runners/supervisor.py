"""The supervisor process: the parent of all job processes.

It kills them at the lease's deadline even if the node process is frozen, and at once if that dies.
"""

import asyncio
import gc
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from cronce.runners.channel import Channel
from cronce.runners.commands import start_command
from cronce.runners.facts import VARIABLES, Facts
from cronce.runners.pool import Pool
from cronce.runners.run import Run
from cronce.runners.sessions import Sessions
from cronce.runners.setting import LaunchError, Recipe, read_env_files, resolve
from cronce.runners.system import adopt_orphans, wake_when_orphaned
from cronce.runners.workers import Launcher

_OUTPUT_EVERY = 0.5
_PULSE_EVERY = 0.25
_TIME_FOR_THE_WILL = 60
_SPAWN_SLICE = 0.02
_MOST_WARM_POOLS = 4
_LEASE_LOST = "its node could not renew its lease in time"


class Supervisor:
    def __init__(self, sock: socket.socket, tickets: int) -> None:
        self._tickets = tickets
        self._loop = asyncio.get_running_loop()
        self._node_gone = asyncio.Event()
        self._node = Channel(
            sock, lambda kind, *rest: getattr(self, f"_on_{kind}")(*rest), self._node_gone.set
        )
        self._sessions = Sessions(self._node.send)
        hidden = (*VARIABLES, "CRONCE_HTTP_TOKEN")
        self._inherited = {name: value for name, value in os.environ.items() if name not in hidden}
        self._runs: dict[str, Run] = {}
        self._commands: deque[Run] = deque()
        self._pools: dict[str, tuple[dict[str, str], Pool]] = {}
        self._lease: str | None = None
        self._deadline = 0.0
        self._deadline_timer: asyncio.TimerHandle | None = None
        self._will: dict[str, Any] | None = None

    async def serve(self) -> None:
        self._loop.add_signal_handler(signal.SIGCHLD, self._sessions.reap)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # A service manager may signal every process. Shutting down is the node's to lead.
            self._loop.add_signal_handler(number, lambda: None)
        parent = os.getppid()
        self._pulse()
        # The socket stays open if an application that embeds the node has forked.
        while not self._node_gone.is_set() and os.getppid() == parent:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._node_gone.wait(), _OUTPUT_EVERY)
            self._report_output()
            if self._runs:
                self._sessions.count(0)  # New process groups need lifelines.
            for _, pool in self._pools.values():
                pool.trim()
        for run in list(self._runs.values()):
            run.stop("lost", "its node died", at_once=True)
        self._retire_pools()
        await self._sessions.kill_all()
        if self._will:
            # Only now: ending the lease lets other nodes start these jobs.
            given = json.dumps(self._will["input"]).encode()
            with suppress(OSError, subprocess.TimeoutExpired):  # Then the lease expires.
                subprocess.run(self._will["argv"], input=given, check=False, timeout=_TIME_FOR_THE_WILL)

    def _pulse(self) -> None:
        """The node kills a supervisor that falls silent."""
        self._loop.call_later(_PULSE_EVERY, self._pulse)
        if not self._node.backed_up:
            self._node.send("pulse")

    def _on_will(self, will: dict[str, Any] | None) -> None:
        self._will = will

    def _on_deadline(self, lease: str | None, deadline: float) -> None:
        if lease != self._lease or time.monotonic() >= self._deadline:
            self._deadline_passed()  # A late acknowledgement undoes nothing.
        self._lease, self._deadline = lease, deadline
        if self._deadline_timer:
            self._deadline_timer.cancel()
        self._deadline_timer = self._loop.call_at(deadline, self._deadline_passed)

    def _deadline_passed(self) -> None:
        for run in list(self._runs.values()):
            if not run.recipe.get("survives"):
                run.stop("lost", _LEASE_LOST, at_once=True)

    def _on_start(
        self, lease: str, recipes: list[tuple[int, Recipe]], starts: list[tuple[int, Facts]]
    ) -> None:
        try:
            if not os.read(self._tickets, 1):
                return
        except BlockingIOError:  # The node has given up on us, and handed these runs back.
            return
        allowed = lease == self._lease and time.monotonic() < self._deadline
        pools: dict[str, Pool] = {}  # Finding one looks at files, which once will do for a burst.
        by_number = dict(recipes)
        for number, facts in starts:
            recipe = by_number[number]
            run = self._runs[facts["run_id"]] = Run(recipe, facts, self._report)
            if not allowed:
                run.stop("lost", f"not started: {_LEASE_LOST}")
            elif "command" in recipe:
                if not self._commands:
                    self._loop.call_soon(self._spawn_commands)
                self._commands.append(run)
            else:
                try:
                    if recipe["pool"] not in pools:
                        pools[recipe["pool"]] = self._pool(recipe)
                    pools[recipe["pool"]].start(run)
                except (LaunchError, OSError) as error:
                    run.end(str(error))

    def _spawn_commands(self) -> None:
        """In slices, so that a burst does not hold up the deadline."""
        until = time.monotonic() + _SPAWN_SLICE
        while self._commands and (now := time.monotonic()) < until:
            run = self._commands.popleft()
            if now >= self._deadline:
                run.stop("lost", f"not started: {_LEASE_LOST}")
            if not run.verdict:
                try:
                    start_command(run, self._sessions, self._inherited)
                except (LaunchError, OSError) as error:
                    run.end(str(error))
        if self._commands:
            self._loop.call_soon(self._spawn_commands)

    def _on_stop(self, run_id: str, state: str, reason: str, at_once: bool) -> None:
        if run := self._runs.get(run_id):
            run.stop(state, reason, at_once=at_once)

    def _on_warm(self, folder: str, recipes: list[Recipe]) -> None:
        """A new configuration or new code: new workers, which import it anew."""
        with suppress(OSError):  # We may have been started in a folder that we could not enter.
            os.chdir(folder)
        self._retire_pools()
        for recipe in recipes:
            if recipe["pool"] in self._pools or len(self._pools) < _MOST_WARM_POOLS:
                with suppress(LaunchError, OSError):
                    self._pool(recipe).warm([recipe["call"]])
        for _, pool in self._pools.values():
            pool.inspect_next()

    def _retire_pools(self) -> None:
        while self._pools:
            self._pools.popitem()[1][1].retire()

    def _pool(self, recipe: Recipe) -> Pool:
        variables = read_env_files(recipe)
        known = self._pools.get(recipe["pool"])
        if known and known[0] == variables and not known[1].folder_has_moved():
            return known[1]
        setting, imported = resolve(recipe, self._inherited), partial(self._node.send, "imported")
        pool = Pool(Launcher(self._sessions, setting, recipe["python"]), imported)
        self._pools[recipe["pool"]] = variables, pool
        if known:
            known[1].retire()
        return pool

    def _report(self, run: Run, outcome: dict[str, Any]) -> None:
        if self._runs.pop(run.id, None):
            self._node.send("ended", run.id, outcome)

    def _report_output(self) -> None:
        if not self._node.backed_up:
            for run in self._runs.values():
                if run.length != run.reported_length:
                    self._node.send("output", run.id, run.output())


async def _main() -> None:
    sock = socket.socket(fileno=int(sys.argv[1]))
    sock.set_inheritable(False)
    os.set_inheritable(tickets := int(sys.argv[2]), False)
    adopt_orphans()
    wake_when_orphaned()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # A run takes three descriptors.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16384)), hard))
    gc.freeze()  # A collection in the middle of a burst would make its jobs late, so keep them short.
    await Supervisor(sock, tickets).serve()


if __name__ == "__main__":
    asyncio.run(_main())
