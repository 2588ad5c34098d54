"""`nodes`, one lease for each node process, and `catalogs`, the definitions that nodes have.

{ _id: "…", name: "node-a", host, pid, tags, started_at, renewed_at, expires_at,
  catalog: "…", ready: true, draining: false, stopping: false, running: 3, clock_offset, config_error }
{ _id: "…", knows: ["hash", …], unable: ["hash", …], expires_at }
"""

from datetime import datetime

from cronce.store import schema
from cronce.store.connection import Database, Doc, Session

_EXPIRED = {"$lte": ["$expires_at", "$$NOW"]}


def _renewal(seconds: float, fields: Doc) -> list[Doc]:
    # A shorter lease from a reload must not undercut the deadline that the node already has.
    expiry = {"$max": ["$expires_at", {"$add": ["$$NOW", int(seconds * 1000)]}]}
    literal = {key: {"$literal": value} for key, value in fields.items()}
    return [{"$set": literal | {"renewed_at": "$$NOW", "expires_at": expiry}}]


class Leases:
    def __init__(self, db: Database) -> None:
        self._nodes, self._catalogs = db.nodes, db.catalogs

    async def begin(self, lease: str, seconds: float, fields: Doc) -> None:
        fields = fields | {"schema_version": schema.VERSION}
        await self._nodes.update_one({"_id": lease}, _renewal(seconds, fields), upsert=True)

    async def renew(self, lease: str, seconds: float, fields: Doc) -> bool:
        match = {"_id": lease, "$expr": {"$not": [_EXPIRED]}}
        return bool((await self._nodes.update_one(match, _renewal(seconds, fields))).matched_count)

    async def end(self, lease: str) -> None:
        await self._nodes.delete_one({"_id": lease})

    async def end_if_expired(self, lease: str) -> bool:
        return bool((await self._nodes.delete_one({"_id": lease, "$expr": _EXPIRED})).deleted_count)

    async def all(self, session: Session = None) -> list[Doc]:
        """Each with `expired`, by MongoDB's clock."""
        stages: list[Doc] = [{"$set": {"expired": _EXPIRED}}, {"$sort": {"name": 1, "_id": 1}}]
        return await (await self._nodes.aggregate(stages, session=session)).to_list()

    async def set_draining(self, name: str, draining: bool) -> None:
        await self._nodes.update_many({"name": name}, {"$set": {"draining": draining}})

    async def put_catalog(
        self, digest: str, knows: list[str], unable: list[str], expires_at: datetime
    ) -> None:
        update = {"$setOnInsert": {"knows": knows, "unable": unable}, "$max": {"expires_at": expires_at}}
        await self._catalogs.update_one({"_id": digest}, update, upsert=True)

    async def catalogs(self, digests: list[str], session: Session = None) -> list[Doc]:
        return await self._catalogs.find({"_id": {"$in": digests}}, session=session).to_list()
