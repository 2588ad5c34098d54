"""`alerts`: one document for each event, under a derived id, so that the cluster sends it once.

{ _id: "backup/failure/…", job, event: "failure", run_id, since, created_at,
  next_try_at, tries, delivered: [0, "1.0"], expires_at }

`delivered` has the positions in `notify.to` that are done, and "1.0" for the first of several URLs at 1.
"""

import secrets
from datetime import datetime, timedelta

from pymongo import ReturnDocument

from cronce.store import schema
from cronce.store.connection import Database, Doc

KEPT = timedelta(days=7)


class Alerts:
    def __init__(self, db: Database) -> None:
        self._alerts, self._meta, self._database = db.alerts, db.meta, db.name

    async def cluster_id(self) -> str:
        """Random, because clusters on different servers often have the same database name."""
        while not (stored := await self._meta.find_one({"_id": "cluster"})):
            new = {"$setOnInsert": {"id": secrets.token_hex(16)}}
            await self._meta.update_one({"_id": "cluster"}, new, upsert=True)
        # With the name, so that a copy under another is another cluster.
        return f"{self._database}/{stored['id']}"

    async def add(self, alert_id: str, job: str, event: str, now: datetime, **facts: object) -> None:
        alert = {"job": job, "event": event, **facts, "tries": 0, "delivered": []}
        alert |= {"created_at": now, "next_try_at": now, "expires_at": now + KEPT}
        alert["schema_version"] = schema.VERSION
        await self._alerts.update_one({"_id": alert_id}, {"$setOnInsert": alert}, upsert=True)

    async def any_of(self, prefixes: list[str], job: str) -> bool:
        alerts = await self._alerts.find(
            {"job": job, "event": {"$in": ["failure", "late"]}}, ["_id"]
        ).to_list()
        return any(alert["_id"].startswith(tuple(prefixes)) for alert in alerts)

    async def known(self, ids: list[str]) -> set[str]:
        return set(await self._alerts.distinct("_id", {"_id": {"$in": ids}})) if ids else set()

    async def count_since(self, job: str, event: str, since: datetime) -> int:
        return await self._alerts.count_documents({"job": job, "event": event, "created_at": {"$gte": since}})

    async def oldest_unsent(self) -> list[Doc]:
        """Oldest first: for each job, one alert for each set of receivers that is still owed any."""
        stages: list[Doc] = [
            {"$match": {"next_try_at": {"$exists": True}}},
            {"$sort": {"created_at": 1}},
            {"$group": {"_id": ["$job", "$delivered"], "alert": {"$first": "$$ROOT"}}},
            {"$replaceWith": "$alert"},
            {"$sort": {"created_at": 1}},
        ]
        return await (await self._alerts.aggregate(stages, hint="next_try_at_1")).to_list()

    async def claim(self, alert: Doc, until: datetime) -> Doc | None:
        return await self._alerts.find_one_and_update(
            {"_id": alert["_id"], "tries": alert["tries"], "next_try_at": alert["next_try_at"]},
            {"$set": {"next_try_at": until}, "$inc": {"tries": 1}},
            return_document=ReturnDocument.AFTER,
        )

    async def delivered(self, alert: Doc, mark: int | str) -> None:
        await self._alerts.update_one({"_id": alert["_id"]}, {"$addToSet": {"delivered": mark}})

    async def try_again(self, alert: Doc, at: datetime | None) -> None:
        """With no time, never."""
        update = {"$set": {"next_try_at": at}} if at else {"$unset": {"next_try_at": ""}}
        await self._alerts.update_one({"_id": alert["_id"], "tries": alert["tries"]}, update)
