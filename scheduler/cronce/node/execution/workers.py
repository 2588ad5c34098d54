"""Replacing the workers after a reload or an edit of their code, or each would run the code of its day."""

import asyncio
from collections.abc import Callable, Iterable
from pathlib import Path

from cronce.config.job import Config
from cronce.node.events import Event, Events
from cronce.node.log import Log
from cronce.node.routines import Routine
from cronce.node.session.admission import can_run
from cronce.runners.recipes import Recipes, secret_sources
from cronce.runners.setting import Recipe, Source
from cronce.runners.sources import Stamps, stamp
from cronce.runners.threads import in_thread
from cronce.text import counted

_SETTLE = 0.5


class Workers:
    """The owner of the recipes by which jobs are started."""

    def __init__(
        self,
        tags: frozenset[str],
        config: Callable[[], Config],
        folder: Callable[[], Path],
        warm: Callable[[str, Iterable[Recipe]], None],
        declare_secrets: Callable[[list[Source]], None],
        events: Events,
        log: Log,
    ) -> None:
        self._tags, self._config, self._folder, self._warm, self._log = tags, config, folder, warm, log
        self._declare_secrets = declare_secrets
        self._recipes = Recipes(config().python)
        self._imported: Stamps = {}
        self.routine = Routine("code", self._check, 1)
        events.on(Event.RELOADED, do=self.renew)

    def recipes(self) -> Recipes:
        return self._recipes

    def imported(self, stamps: Stamps) -> None:
        for path, seen in stamps.items():
            self._imported.setdefault(path, seen)  # The oldest worker's is the one to beat.

    def renew(self) -> None:
        config, folder = self._config(), str(self._folder())
        self._imported = {}
        if self._recipes.basis == (config.python, folder):
            self._recipes.keep_only(config.jobs.values())
        else:
            self._recipes = Recipes(config.python, folder)
        calls = [job for job in config.jobs.values() if can_run(job, self._tags) and not job.keys.command]
        self._warm(folder, map(self._recipes.work, calls))
        self._declare_secrets(secret_sources(config.jobs.values()))

    async def _check(self) -> None:
        if not (edited := await self._edited()):
            return
        await asyncio.sleep(_SETTLE)  # A deploy writes one file after another.
        if edited == await self._edited():
            first, *rest = edited
            files = first + (f" and {counted(len(rest), 'more file')}" if rest else "")
            self._log.say("code_changed", f"{files} changed; reloading the code in new workers", file=first)
            self.renew()

    async def _edited(self) -> Stamps:
        known = dict(self._imported)
        now = await in_thread(lambda: {path: stamp(path) for path in known}) if known else {}
        return {path: seen for path, seen in now.items() if seen != known[path]}
