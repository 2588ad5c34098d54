"""Inside a worker of either kind: making the process fit to host the jobs' code."""

import importlib
import inspect
import logging
import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cronce.runners import calls, started
from cronce.runners.ambient import Ambient
from cronce.runners.sources import Sources

if TYPE_CHECKING:
    import asyncio

# Every import of a module that is not loaded yet goes through this. No public hook is told when one ends.
_MACHINERY: Any = importlib._bootstrap
_load_module = _MACHINERY._find_and_load


class Host:
    def __init__(self, setup: str | None) -> None:
        _show_logs()
        started.keep_track()
        self.ambient, self.sources = Ambient(), Sources()
        self._setup = setup
        self._found: dict[str, calls.Function] = {}
        self._runner: asyncio.Runner | None = None
        _MACHINERY._find_and_load = self._load_for_good

    def find(self, target: str) -> calls.Function:
        """`python.setup` comes first: once, unless it fails."""
        if target not in self._found:
            with self._lasting():
                if self._setup:
                    self._set_up(self._setup)
                self.sources.include(target)
                self._found[target] = calls.find(target)
        return self._found[target]

    def complete(self, work: Awaitable[Any]) -> Any:
        """On the process's one event loop, to which pooled connections belong."""
        import asyncio

        self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        return self._runner.get_loop().run_until_complete(work)

    def close_loop(self) -> None:
        """Cancels its tasks, so that their `finally` blocks run."""
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    def _set_up(self, target: str) -> None:
        self.sources.include(target)
        function = calls.find(target)
        if inspect.isawaitable(value := function.call()):
            value = self.complete(value)
        function.check_that_it_ran(value)
        self._setup = None

    def _load_for_good(self, name: str, *rest: Any) -> Any:
        """A module that a function imports may load a `.env` file, say, and will not do so again."""
        if name in sys.modules:
            return _load_module(name, *rest)
        with self._lasting():
            return _load_module(name, *rest)

    @contextmanager
    def _lasting(self) -> Iterator[None]:
        """What happens only once belongs to the worker, and not to the call that it happens in."""
        token = started.CALL.set(None)
        _MACHINERY._find_and_load = _load_module  # The imports within need no watching of their own.
        try:
            with self.ambient.lasting():
                yield
        finally:
            _MACHINERY._find_and_load = self._load_for_good
            started.CALL.reset(token)
            self.sources.note_imports()


def _show_logs() -> None:
    """With no handler on the root logger, which would make a job's own `basicConfig` do nothing."""
    logging.root.setLevel(logging.INFO)
    if logging.lastResort:
        logging.lastResort.setLevel(logging.NOTSET)
    logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs each URL, which may hold a secret.
