"""Reloading the configuration when its files change. A bad one leaves the last good one in place."""

import asyncio
import time
from functools import partial
from pathlib import Path

from cronce.config.job import Config
from cronce.config.load import load_config
from cronce.config.patterns import Watched
from cronce.errors import ConfigError
from cronce.node.events import Event, Events
from cronce.node.log import Log
from cronce.node.origin import Loaded, Sighting
from cronce.node.routines import Routine
from cronce.runners.threads import in_thread
from cronce.text import counted, storable

_POLL = 0.5
_SHARE_OF_A_CORE = 0.03
_SETTLE = 0.2
_MOST_ERROR_TEXT = 2000


class Reloader:
    """The owner of the configuration. It polls, since notifications miss swapped links and network disks."""

    def __init__(self, loaded: Loaded, events: Events, log: Log) -> None:
        assert loaded.config is not None
        self._config, loaded.config = loaded.config, None  # Or the caller would keep it alive after a reload.
        self._origin, self._events, self._log = loaded.origin, events, log
        self._folder = loaded.sighting.folder
        self._loaded: Sighting | None = loaded.sighting
        self._included = loaded.sighting.included
        """As last read, also if that failed: the mistake may be mended in one of these."""
        self._error: str | None = None
        self._pause = _POLL
        """Between looks. It grows with their cost, since an `include` may lead through a large tree."""
        self.routine = Routine("reload", self._check, lambda: self._pause)

    def config(self) -> Config:
        return self._config

    def folder(self) -> Path:
        """Where jobs run: it changes with the configuration, so that the two are of one release."""
        return self._folder

    def error(self) -> str | None:
        """Why the last reload failed."""
        return self._error

    def force(self) -> None:
        self._loaded = None
        self.routine.again()

    def log_warnings(self) -> None:
        for warning in self._config.warnings:
            self._log.warn("config_warning", str(warning))

    async def _check(self) -> None:
        seen = await self._sight(self._included)
        if seen == self._loaded:
            return
        await asyncio.sleep(_SETTLE)  # A file that is being written can be valid and half there.
        if seen != await self._sight(self._included):
            return self.routine.again(self._pause - _POLL)
        self._loaded = seen
        try:
            if (config := await self._load(seen)) is None:
                return self.routine.again()
        except ConfigError as error:
            self._error = storable(str(error), _MOST_ERROR_TEXT)
            self._log.warn("reload_failed", f"keeping the last good configuration, because {error}")
        except Exception:
            self._loaded = None  # The files may be fine, so try again.
            raise
        else:
            self._config, self._error, self._folder = config, None, seen.folder
            self.log_warnings()
            self._events.tell(Event.RELOADED)
            jobs = len(self._config.jobs)
            self._log.say("reloaded", f"reloaded {counted(jobs, 'job')} in {seen.folder}", jobs=jobs)
        self._events.tell(Event.REPORT_CHANGED)

    async def _load(self, seen: Sighting) -> Config | None:
        """None if the files change meanwhile, as when one whose reading hangs is replaced."""
        path = seen.folder / self._origin.config
        included: Watched = {}
        loading = in_thread(partial(load_config, path, earlier=self._config, watched=included))
        try:
            while not (await asyncio.wait([loading], timeout=self._pause))[0]:
                so_far = seen.with_included(included)
                if so_far != await self._sight(so_far.included):
                    self._loaded = None
                    return None
            self._included = included
            if self._loaded:  # Unless another reload has been asked for meanwhile.
                self._loaded = seen.with_included(included)
            return loading.result()
        finally:
            loading.cancel()

    async def _sight(self, included: Watched) -> Sighting:
        def look() -> tuple[Sighting, float]:
            began = time.thread_time()  # Not the wall's, or a busy machine would put off reloads.
            return self._origin.sight(included), time.thread_time() - began

        seen, cost = await in_thread(look)
        self._pause = max(_POLL, cost / _SHARE_OF_A_CORE)
        return seen
