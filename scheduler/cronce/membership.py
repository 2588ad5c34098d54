"""The live nodes and the definitions that they have: who may run a job, and whose definition wins."""

from typing import NamedTuple

from cronce.store.connection import Doc, Session
from cronce.store.database import Store


class Catalog(NamedTuple):
    knows: frozenset[str]
    unable: frozenset[str]
    """Known, but the node lacks a tag."""


class Membership:
    def __init__(self) -> None:
        self.live: list[Doc] = []
        """In the same order on every node."""
        self._catalogs: dict[str, Catalog] = {}

    async def update(self, store: Store, leases: list[Doc], session: Session = None) -> None:
        live = [lease for lease in leases if not lease["expired"] and lease.get("catalog")]
        digests = {lease["catalog"] for lease in live}
        catalogs = {digest: catalog for digest, catalog in self._catalogs.items() if digest in digests}
        if missing := list(digests - set(catalogs)):
            for doc in await store.leases.catalogs(missing, session):
                catalogs[doc["_id"]] = Catalog(frozenset(doc["knows"]), frozenset(doc["unable"]))
        self._catalogs = catalogs
        self.live = [lease for lease in live if lease["catalog"] in catalogs]

    def catalog(self, lease: Doc) -> Catalog:
        return self._catalogs[lease["catalog"]]

    def knowing(self, definition: str) -> list[Doc]:
        return [lease for lease in self.live if definition in self._catalogs[lease["catalog"]].knows]

    def able(self, definition: str) -> list[Doc]:
        """The nodes that would start a run of it."""
        return [
            lease
            for lease in self.knowing(definition)
            if takes_work(lease) and definition not in self._catalogs[lease["catalog"]].unable
        ]

    def winner(self, seen: list[str]) -> str | None:
        """The definition first seen most recently, of those that a node could run or, failing that, has."""
        for definition in reversed(seen):
            if self.able(definition):
                return definition
        # A node that is on its way out has no say, or the last one of an old release would bring it back.
        return next((d for d in reversed(seen) if any(map(takes_work, self.knowing(d)))), None)


def takes_work(lease: Doc) -> bool:
    return not lease["draining"] and not lease["stopping"]
