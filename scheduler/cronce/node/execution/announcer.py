"""Keeps the history of runs that are still going up to date: their records, and their output so far."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from cronce.model.claim import Claim
from cronce.model.portions import first_portion, output_weight, portions, record_weight
from cronce.model.run import Output
from cronce.node.portioner import Portioner
from cronce.node.routines import Routine
from cronce.reading import MIB
from cronce.store.runs import Runs

# A run that ends sooner is written to history once, not twice.
_ANNOUNCE_AFTER = 0.15


class Announcer:
    def __init__(self, runs: Runs, quiet: Callable[[], Awaitable[None]]) -> None:
        self._runs, self._quiet = runs, quiet
        self._unannounced: dict[str, tuple[Claim, float]] = {}
        self._sent: set[str] = set()
        """The runs whose record has been written, or may have been."""
        self._outputs: dict[str, Output] = {}
        self._portion = Portioner(MIB // 4)
        self.routine = Routine("announcements", self._publish, rest=0.05)

    def started(self, claims: Iterable[Claim]) -> None:
        now = time.monotonic()
        self._unannounced.update((claim.run_id, (claim, now)) for claim in claims)
        self.routine.again(_ANNOUNCE_AFTER)

    def wrote(self, run_id: str, output: dict[str, Any]) -> None:
        if run_id in self._unannounced or run_id in self._sent:
            self._outputs[run_id] = Output(**output)
            self.routine.again()

    def ended(self, run_id: str) -> bool:
        """Whether it may have a record."""
        self._unannounced.pop(run_id, None)
        self._outputs.pop(run_id, None)
        announced = run_id in self._sent
        self._sent.discard(run_id)
        return announced

    async def _publish(self) -> None:
        await self._quiet()
        due_by = time.monotonic() - _ANNOUNCE_AFTER
        due = [claim for claim, started in self._unannounced.values() if started <= due_by]
        for some in portions(due, record_weight, self._portion.size):
            if claims := [claim for claim in some if claim.run_id in self._unannounced]:
                self._sent.update(claim.run_id for claim in claims)
                with self._portion.sending(sum(map(record_weight, claims))):
                    await self._runs.announce(claims)
            for claim in claims:
                self._unannounced.pop(claim.run_id, None)
        await self._publish_output()
        if self._unannounced or self._outputs:
            self.routine.again(_ANNOUNCE_AFTER if self._unannounced else 0)

    async def _publish_output(self) -> None:
        """One portion, of those that have waited longest. The rest are replaced by newer ones meanwhile."""
        announced = (pair for pair in self._outputs.items() if pair[0] not in self._unannounced)
        if outputs := dict(first_portion(announced, lambda pair: output_weight(pair[1]), self._portion.size)):
            with self._portion.sending(sum(map(output_weight, outputs.values()))):
                await self._runs.set_output(outputs)
        for run_id, sent in outputs.items():
            if (latest := self._outputs.pop(run_id, sent)) is not sent:
                self._outputs[run_id] = latest
