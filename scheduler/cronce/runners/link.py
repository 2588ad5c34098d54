"""The node's end of the supervisor. It starts one, and another if that dies."""

import asyncio
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from cronce.runners.channel import Channel
from cronce.runners.facts import Facts
from cronce.runners.setting import Recipe
from cronce.runners.system import kill_session, python_module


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
    total: int | None = None
    """The number of items, once a fan-out has stored them."""


class SupervisorLink:
    def __init__(self, on_output: Callable[[str, dict[str, Any]], None]) -> None:
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        self._running: dict[str, tuple[asyncio.Future[Outcome], Recipe, float]] = {}
        self._standing: dict[str, tuple[Any, ...]] = {}
        """The latest of each message that a new supervisor must hear too."""
        self._backstop: asyncio.TimerHandle | None = None
        self._closing = False
        self._spawn()

    def start(self, lease: str, starts: list[tuple[Recipe, Facts]]) -> list[asyncio.Future[Outcome]]:
        if not starts:
            return []
        self._channel.send("start", lease, starts)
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

    def warm(self, recipes: Iterable[Recipe]) -> None:
        distinct = {(recipe["pool"], recipe["call"]): recipe for recipe in recipes if "call" in recipe}
        self._tell("warm", list(distinct.values()))

    async def close(self) -> None:
        self._closing = True
        if self._backstop:
            self._backstop.cancel()
        self._channel.flush()
        self._channel.close()
        try:
            await asyncio.to_thread(self._process.wait, 10)
        except subprocess.TimeoutExpired:
            self._kill()

    def _tell(self, kind: str, *arguments: Any) -> None:
        self._standing[kind] = arguments
        self._channel.send(kind, *arguments)

    def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                python_module("cronce.runners.supervisor", theirs.fileno()),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._channel = Channel(ours, self._receive, self._replace)
        for kind, arguments in self._standing.items():
            self._channel.send(kind, *arguments)

    def _receive(self, kind: str, run_id: str, content: dict[str, Any]) -> None:
        if kind == "output":
            self._on_output(run_id, content)
        elif (running := self._running.pop(run_id, None)) and not running[0].done():
            running[0].set_result(Outcome(**content))

    def _enforce(self) -> None:
        while self._channel.read():
            pass
        if any(not recipe.get("survives") for _, recipe, _ in self._running.values()):
            self._channel.close()
            self._replace()

    def _kill(self) -> None:
        kill_session(self._process.pid)
        self._process.wait()

    def _replace(self) -> None:
        self._kill()
        running, self._running = self._running, {}
        for future, _, started in running.values():
            if not future.done():
                future.set_result(Outcome("lost", started, time.monotonic(), "its supervisor process died"))
        if not self._closing:
            self._spawn()
