"""Reloading the configuration when its files change. A bad one leaves the last good one in place."""

import asyncio
from collections.abc import Callable

from cronce.config.load import load_config
from cronce.errors import ConfigError
from cronce.node.origin import Origin, Sighting
from cronce.node.state import NodeState
from cronce.text import counted

_SETTLE = 0.2
_MOST_ERROR_TEXT = 2000


class Reloader:
    """Polls, since change notifications miss swapped links and network file systems."""

    def __init__(
        self, node: NodeState, origin: Origin, loaded: Sighting, reloaded: Callable[[], None]
    ) -> None:
        """`loaded` is from just before the configuration in use was read."""
        self._node, self._origin, self._reloaded = node, origin, reloaded
        self._loaded: Sighting | None = loaded
        self.folder = loaded.folder
        """Where jobs run: it changes with the configuration, so that the two are of one release."""

    def force(self) -> None:
        self._loaded = None
        self._node.signals.reload.wake()

    async def check(self) -> None:
        node = self._node
        seen = await asyncio.to_thread(self._origin.sight)
        if seen == self._loaded:
            return
        await asyncio.sleep(_SETTLE)  # A file that is being written can be valid and half there.
        if seen != await asyncio.to_thread(self._origin.sight):
            return node.signals.reload.wake()
        self._loaded = seen
        try:
            node.config = await asyncio.to_thread(load_config, seen.folder / self._origin.config)
        except ConfigError as error:
            node.config_error = str(error)[:_MOST_ERROR_TEXT]
            node.log.warn("reload_failed", f"keeping the last good configuration, because {error}")
        else:
            node.config_error, self.folder = None, seen.folder
            for warning in node.config.warnings:
                node.log.warn("config_warning", str(warning))
            self._reloaded()
            jobs = len(node.config.jobs)
            node.log.say("reloaded", f"reloaded {counted(jobs, 'job')} in {seen.folder}", jobs=jobs)
        node.signals.heartbeat.wake()
