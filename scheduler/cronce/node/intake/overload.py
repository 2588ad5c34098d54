"""Whether this node keeps up with its slots."""

from collections.abc import Collection

from cronce.model.overload import Strain
from cronce.node.events import Event, Events
from cronce.node.log import Log
from cronce.node.session.clock import Clock


class Overload:
    """The owner of the node's `Strain`."""

    def __init__(self, clock: Clock, events: Events, log: Log) -> None:
        self._clock, self._events, self._log = clock, events, log
        self._strain = Strain()

    def has_line(self) -> bool:
        """Then the line has all the slots, and the timer none."""
        return self._strain.since is not None

    def is_overloaded(self) -> bool:
        return self._strain.is_overload

    def note_late(self, jobs: Collection[str]) -> None:
        if jobs:
            self._become(self._strain.finding_late(jobs, self._clock.now()))

    def note_crowd(self) -> None:
        self._become(self._strain.felt(self._clock.now()))

    def note_calm(self) -> None:
        self._become(self._strain.eased(self._clock.now()))

    def _become(self, strain: Strain) -> None:
        had_line, was_overloaded, self._strain = self.has_line(), self.is_overloaded(), strain
        if self.has_line() != had_line:
            self._events.tell(Event.LINE_ENDED if had_line else Event.LINE_FORMED)
        if self.is_overloaded() == was_overloaded:
            return
        self._events.tell(Event.REPORT_CHANGED)
        if was_overloaded:
            self._log.say("keeping_up", "no longer overloaded")
        else:
            self._log.warn("overloaded", "more slots are due than can start; the longest waiting go first")
