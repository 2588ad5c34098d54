"""The live nodes as this one last read them, and whether it has been told to drain."""

from collections.abc import Callable

from cronce.model.lease import Lease, Members, Tenure
from cronce.node.events import Event, Events
from cronce.node.log import Log
from cronce.store.connection import Session
from cronce.store.leases import Leases


class Roster:
    def __init__(self, leases: Leases, tenure: Callable[[], Tenure], events: Events, log: Log) -> None:
        self._leases, self._tenure, self._events, self._log = leases, tenure, events, log
        self._members = Members()
        self._draining = False

    def members(self) -> Members:
        return self._members

    def is_draining(self) -> bool:
        return self._draining

    async def refresh(self, session: Session) -> list[Lease]:
        """Returns all the leases, live or not."""
        leases, before = await self._leases.all(session), self._members
        self._members = await self._leases.members(leases, before, session)
        if (ours := self._members.get(self._tenure().lease)) and ours.draining != self._draining:
            self._draining = ours.draining
            if ours.draining:
                self._log.say("drained", "taking no new work")
            else:
                self._log.say("undrained", "taking work")
            self._events.tell(Event.REPORT_CHANGED)
        if _standings(self._members) != _standings(before):
            self._events.tell(Event.MEMBERS_CHANGED)
        return leases


def _standings(members: Members) -> list[object]:
    return [
        (each.id, each.report.catalog, each.draining, each.report.stopping, each.report.unwell)
        for each in members.live
    ]
