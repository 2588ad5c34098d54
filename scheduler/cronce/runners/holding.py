"""Runs that wait a moment for their turn under a `rate_limit`."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

_Action = Callable[[], None]


class Holding:
    """A reload keeps its place in line: after the runs that came before it, and before the rest."""

    def __init__(self) -> None:
        self._held = 0
        self._behind: list[_Action] = []

    def launch_at(self, not_before: float, launch: _Action) -> None:
        if self._behind:
            self._behind.append(partial(self.launch_at, not_before, launch))
        elif not_before > time.monotonic():
            self._held += 1
            asyncio.get_running_loop().call_at(not_before, self._release, launch)
        else:
            launch()

    def after_all(self, reload: _Action) -> None:
        if self._held:
            self._behind.append(partial(self.after_all, reload))
        else:
            reload()

    def _release(self, launch: _Action) -> None:
        self._held -= 1
        launch()
        if not self._held:
            behind, self._behind = self._behind, []
            for action in behind:
                action()
