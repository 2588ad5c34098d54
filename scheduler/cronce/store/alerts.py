"""`alerts`: one document for each event, under a derived id, so that the cluster sends it once.

{ _id: "backup/failure/…", job, event: "failure", run_id, since, created_at,
  next_try_at, tries, delivered: [0, "1.0"], expires_at }

`delivered` has the positions in `notify.to` that are done, and "1.0" for the first of several URLs at 1.
An alert that is held has `held_until`, when to look at it again, in place of `next_try_at`.
"""

import secrets
from datetime import datetime

from pymongo import ReturnDocument

from cronce.model.alert import KEPT, Alert, AlertEvent, Delivery, Held
from cronce.store import schema
from cronce.store.connection import Database, Doc

_BAD_NEWS = [AlertEvent.FAILURE, AlertEvent.LATE]
# One document that cannot be read must not stop all the others.
_READABLE: Doc = {
    "event": {"$in": list(AlertEvent)},
    "job": {"$type": "string"},
    "tries": {"$type": "number"},
    "created_at": {"$type": "date"},
    "since": {"$type": ["date", "null"]},
    "delivered": {"$type": "array"},
}


def _read_alert(doc: Doc) -> Alert:
    return Alert(doc["_id"], doc["job"], AlertEvent(doc["event"]), doc.get("run_id"), doc["since"])


def _read(doc: Doc) -> Delivery:
    return Delivery(
        _read_alert(doc), doc["created_at"], doc["next_try_at"], doc["tries"], tuple(doc["delivered"])
    )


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

    async def add(self, alert: Alert, now: datetime, *, held: bool = False) -> None:
        doc: Doc = {"job": alert.job, "event": alert.event, "since": alert.since, "tries": 0, "delivered": []}
        doc |= {"created_at": now, "held_until" if held else "next_try_at": now, "expires_at": now + KEPT}
        doc |= {"schema_version": schema.FIRST_VERSION} | ({"run_id": alert.run_id} if alert.run_id else {})
        await self._alerts.update_one({"_id": alert.id}, {"$setOnInsert": doc}, upsert=True)

    async def held(self, by: datetime, limit: int) -> list[Held]:
        docs = self._alerts.find(
            _READABLE | {"held_until": {"$lte": by}}, sort=[("held_until", 1)], limit=limit
        )
        return [Held(_read_alert(doc), doc["created_at"]) async for doc in docs]

    async def hold_on(self, alert: Alert, until: datetime) -> None:
        fields = {"held_until": until, "expires_at": until + KEPT}
        await self._change_held(alert, {"$set": fields | ({"run_id": alert.run_id} if alert.run_id else {})})

    async def let_through(self, alert: Alert, now: datetime) -> None:
        await self._change_held(alert, {"$set": {"next_try_at": now}, "$unset": {"held_until": ""}})

    async def withdraw(self, alert: Alert) -> None:
        """It stays, unsent, so that it is not raised again."""
        await self._change_held(alert, {"$unset": {"held_until": ""}})

    async def _change_held(self, alert: Alert, update: Doc) -> None:
        await self._alerts.update_one({"_id": alert.id, "held_until": {"$exists": True}}, update)

    async def any_of(self, prefixes: list[str], job: str) -> bool:
        alerts = await self._alerts.find({"job": job, "event": {"$in": _BAD_NEWS}}, ["_id"]).to_list()
        return any(alert["_id"].startswith(tuple(prefixes)) for alert in alerts)

    async def told_of_failing(self, job: str, since: datetime) -> bool:
        """Whether a failure, or the recovery from one, has been raised since then."""
        which = [{"event": AlertEvent.FAILURE}, {"event": AlertEvent.RECOVERY, "since": {"$ne": None}}]
        match = {"job": job, "created_at": {"$gte": since}, "$or": which}
        return await self._alerts.find_one(match, ["_id"]) is not None

    async def unanswered(self, since: datetime) -> list[Alert]:
        """The failures and late alerts, raised since then, that are their job's last word."""
        recent = {"expires_at": {"$gte": since + KEPT}, "event": {"$in": [*_BAD_NEWS, AlertEvent.RECOVERY]}}
        stages: list[Doc] = [
            {"$match": _READABLE | recent},
            {"$sort": {"created_at": -1, "event": -1}},
            {"$group": {"_id": "$job", "alert": {"$first": "$$ROOT"}}},
            {"$replaceWith": "$alert"},
            {"$match": {"event": {"$in": _BAD_NEWS}}},
        ]
        return [_read_alert(doc) async for doc in await self._alerts.aggregate(stages, allowDiskUse=True)]

    async def known(self, ids: list[str]) -> set[str]:
        return set(await self._alerts.distinct("_id", {"_id": {"$in": ids}})) if ids else set()

    async def count_since(self, job: str, event: AlertEvent, since: datetime) -> int:
        return await self._alerts.count_documents({"job": job, "event": event, "created_at": {"$gte": since}})

    async def oldest_unsent(self) -> list[Delivery]:
        """Oldest first: for each job, one alert for each set of receivers that is still owed any."""
        stages: list[Doc] = [
            {"$match": _READABLE | {"next_try_at": {"$type": "date"}}},
            {"$sort": {"created_at": 1}},
            {"$group": {"_id": ["$job", "$delivered"], "alert": {"$first": "$$ROOT"}}},
            {"$replaceWith": "$alert"},
            {"$sort": {"created_at": 1}},
        ]
        found = await self._alerts.aggregate(stages, hint="next_try_at_1", allowDiskUse=True)
        return [_read(doc) async for doc in found]

    async def claim(self, delivery: Delivery, until: datetime) -> Delivery | None:
        claimed = await self._alerts.find_one_and_update(
            {"_id": delivery.alert.id, "tries": delivery.tries, "next_try_at": delivery.next_try_at},
            {"$set": {"next_try_at": until}, "$inc": {"tries": 1}},
            return_document=ReturnDocument.AFTER,
        )
        return _read(claimed) if claimed else None

    async def delivered(self, delivery: Delivery, mark: int | str) -> None:
        await self._alerts.update_one({"_id": delivery.alert.id}, {"$addToSet": {"delivered": mark}})

    async def try_again(self, delivery: Delivery, at: datetime | None) -> None:
        """With no time, never."""
        update = {"$set": {"next_try_at": at}} if at else {"$unset": {"next_try_at": ""}}
        await self._alerts.update_one({"_id": delivery.alert.id, "tries": delivery.tries}, update)
