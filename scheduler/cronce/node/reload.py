"""Reloading the configuration when its files change. A bad one leaves the last good one in place."""

import asyncio
from collections.abc import Callable

from cronce.config.files import fingerprint
from cronce.config.load import load_config
from cronce.errors import ConfigError
from cronce.node.state import NodeState
from cronce.text import counted

_SETTLE = 0.2
_MOST_ERROR_TEXT = 2000


class Reloader:
    """Polls, since change notifications miss swapped links and network file systems."""

    def __init__(self, node: NodeState, loaded: object, reloaded: Callable[[], None]) -> None:
        """`loaded` is the files' fingerprint from before the configuration in use was read."""
        self._node, self._loaded, self._reloaded = node, loaded, reloaded

    def force(self) -> None:
        self._loaded = object()
        self._node.signals.reload.wake()

    async def check(self) -> None:
        node, path = self._node, self._node.config.path
        seen = await asyncio.to_thread(fingerprint, path)
        if seen == self._loaded:
            return
        await asyncio.sleep(_SETTLE)  # A file that is being written can be valid and half there.
        if seen != await asyncio.to_thread(fingerprint, path):
            return node.signals.reload.wake()
        self._loaded = seen
        try:
            node.config = await asyncio.to_thread(load_config, path)
        except ConfigError as error:
            node.config_error = str(error)[:_MOST_ERROR_TEXT]
            node.log.warn("reload_failed", f"keeping the last good configuration, because {error}")
        else:
            node.config_error = None
            for warning in node.config.warnings:
                node.log.warn("config_warning", str(warning))
            self._reloaded()
            node.log.say(
                "reloaded", f"reloaded {counted(len(node.config.jobs), 'job')}", jobs=len(node.config.jobs)
            )
        node.signals.heartbeat.wake()
