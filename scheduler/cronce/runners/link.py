"""The node's end of the supervisor. It starts one, and another if that dies."""

import asyncio
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cronce.runners.channel import Channel
from cronce.runners.facts import Facts
from cronce.runners.setting import Recipe
from cronce.runners.sources import Stamps
from cronce.runners.strays import Strays
from cronce.runners.system import LAUNCH_VARIABLE, python_module

_SUPERVISOR_DIED = "its supervisor process died"


@dataclass(slots=True)
class Outcome:
    state: str
    started: float
    """On the monotonic clock, like `ended`."""
    ended: float
    reason: str | None = None
    exit_code: int | None = None
    output: dict[str, Any] | None = None
    result: str | None = None
    unstarted: bool = False
    """The job's own code never began, for a cause in the node. It is `lost` for that `reason`."""


class SupervisorLink:
    def __init__(
        self,
        on_output: Callable[[str, dict[str, Any]], None],
        on_imported: Callable[[Stamps], None] = lambda stamps: None,
        on_ailment: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_imported` is told of the jobs' source files, as warm workers read them.

        `on_ailment` is called whenever `ailment()` changes, but never from within this constructor.
        """
        self._on_output, self._on_imported, self._on_ailment = on_output, on_imported, on_ailment
        self._ailment: str | None = None
        self._loop = asyncio.get_running_loop()
        self._running: dict[str, tuple[asyncio.Future[Outcome], Recipe, float]] = {}
        self._standing: dict[str, tuple[Any, ...]] = {}
        """The latest of each message that a new supervisor must hear too."""
        self._backstop: asyncio.TimerHandle | None = None
        self._closing = False
        self._folder = ""
        self._spawn()

    def ailment(self) -> str | None:
        """Why this node should take no work just now."""
        return self._ailment

    def start(self, lease: str, starts: list[tuple[Recipe, Facts]]) -> list[asyncio.Future[Outcome]]:
        if not starts:
            return []
        recipes = {id(recipe): recipe for recipe, _ in starts}
        numbered = [(id(recipe), facts) for recipe, facts in starts]
        self._channel.send("start", lease, list(recipes.items()), numbered)
        self._channel.flush()
        now, futures = time.monotonic(), []
        for recipe, facts in starts:
            future: asyncio.Future[Outcome] = self._loop.create_future()
            self._running[facts["run_id"]] = future, recipe, now
            futures.append(future)
        return futures

    def stop(self, run_id: str, state: str, reason: str, *, at_once: bool = False) -> None:
        self._channel.send("stop", run_id, state, reason, at_once)

    def set_deadline(self, lease: str | None, deadline: float, slack: float = 1.0) -> None:
        """Runs may last until then. If the supervisor has not ended them `slack` later, we end it."""
        self._tell("deadline", lease, deadline)
        if self._backstop:
            self._backstop.cancel()
        self._backstop = self._loop.call_at(max(deadline, self._loop.time()) + slack, self._enforce)

    def set_will(self, argv: list[str] | None, value: object = None) -> None:
        """A command for the supervisor to run, with JSON as its input, should this process die."""
        self._tell("will", {"argv": argv, "input": value} if argv else None)

    def warm(self, folder: str, recipes: Iterable[Recipe]) -> None:
        """From now on, run jobs in this folder, and calls in new workers."""
        warm = (recipe for recipe in recipes if "call" in recipe and "fresh" not in recipe)
        distinct = {(recipe["pool"], recipe["call"]): recipe for recipe in warm}
        self._folder = folder
        self._tell("warm", folder, list(distinct.values()))

    async def close(self) -> None:
        self._closing = True
        if self._backstop:
            self._backstop.cancel()
        self._channel.flush()
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._process.wait, 10)
        if self._process.returncode != 0:
            await self._kill()

    def _tell(self, kind: str, *arguments: Any) -> None:
        self._standing[kind] = arguments
        self._channel.send(kind, *arguments)

    def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        self._strays = Strays()
        with theirs:
            self._process = subprocess.Popen(
                python_module("cronce.runners.supervisor", theirs.fileno()),
                env=os.environ | {LAUNCH_VARIABLE: self._strays.mark},
                # Our own may be a release that has been deleted, where Python can fail to start.
                cwd=self._folder if os.access(self._folder, os.X_OK) else None,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._channel = Channel(ours, self._receive, self._replace)
        for kind, arguments in self._standing.items():
            self._channel.send(kind, *arguments)

    def _receive(self, kind: str, *arguments: Any) -> None:
        getattr(self, f"_on_{kind}")(*arguments)

    def _on_ended(self, run_id: str, outcome: dict[str, Any]) -> None:
        if (running := self._running.pop(run_id, None)) and not running[0].done():
            running[0].set_result(Outcome(**outcome))

    def _on_opened(self, session: int, number: int, since_boot: float) -> None:
        self._strays.opened(session, number, since_boot)

    def _on_closed(self, session: int) -> None:
        self._strays.closed(session)

    def _enforce(self) -> None:
        while self._channel.read():
            pass
        if any(not recipe.get("survives") for _, recipe, _ in self._running.values()):
            self._channel.close()
            self._replace()

    def _kill(self) -> asyncio.Future[None]:
        """Done when all that the supervisor started is dead too."""
        self._process.kill()
        self._process.wait()
        return self._loop.run_in_executor(None, self._strays.end_all)

    def _replace(self) -> None:
        running, self._running = self._running, {}

        def give_up_on_runs(_: object) -> None:
            for future, _, started in running.values():
                if not future.done():
                    future.set_result(Outcome("lost", started, time.monotonic(), _SUPERVISOR_DIED))

        self._kill().add_done_callback(give_up_on_runs)
        if not self._closing:
            self._spawn()
