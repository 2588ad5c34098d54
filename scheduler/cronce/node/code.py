"""Replacing the workers when code that they imported is edited, or each would run the code of its day."""

import asyncio
from collections.abc import Callable

from cronce.node.log import Log
from cronce.runners.sources import Stamps, stamp
from cronce.text import counted

_SETTLE = 0.5


class CodeWatch:
    def __init__(self, log: Log, renew_workers: Callable[[], None]) -> None:
        self._log, self._renew_workers = log, renew_workers
        self._imported: Stamps = {}

    def imported(self, stamps: Stamps) -> None:
        for path, seen in stamps.items():
            self._imported.setdefault(path, seen)  # The oldest worker's is the one to beat.

    def forget(self) -> None:
        self._imported = {}

    async def check(self) -> None:
        if not (edited := await self._edited()):
            return
        await asyncio.sleep(_SETTLE)  # A deploy writes one file after another.
        if edited == await self._edited():
            first, *rest = edited
            files = first + (f" and {counted(len(rest), 'more file')}" if rest else "")
            self._log.say("code_changed", f"{files} changed; reloading the code in new workers", file=first)
            self._renew_workers()

    async def _edited(self) -> Stamps:
        known = dict(self._imported)
        now = await asyncio.to_thread(lambda: {path: stamp(path) for path in known}) if known else {}
        return {path: seen for path, seen in now.items() if seen != known[path]}
