"""`rates`: for each job with a `rate_limit`, the starts that still count against it.

{ _id: "call-vendor", expires_at,
  grants: [{starts: 3, by: <date>},              // they had all begun by then
           {starts: 2, by: <date>, token: "…"}]  // they will have, or their node renews this
}

Each change is one write that MongoDB works out by its own clock, so nodes never have to try again.
"""

from pymongo import ReturnDocument

from cronce.model.rate import GOOD_FOR, Grant, Rate
from cronce.store.connection import Database, Doc

_KEPT_MS = 86_400_000


class Rates:
    def __init__(self, db: Database) -> None:
        self._rates = db.rates

    async def take(self, job: str, rate: Rate, wanted: int, token: str, lead: float = 0.0) -> list[Grant]:
        """Adds a grant of as many as there is room for within `lead` seconds. Returns all that count now."""
        counting = _where({"$gt": ["$$this.by", _from_now(-rate.counts_for)]})
        # One with a token may yet be renewed.
        lasting = {"$or": ["$$this.token", {"$gt": ["$$this.by", _from_now(lead - rate.counts_for)]}]}
        starts = {"$min": [wanted, {"$subtract": [rate.starts, _starts_where(lasting)]}]}
        grant = {"starts": starts, "by": _from_now(GOOD_FOR), "token": token}
        stages = [{"$set": {"grants": counting, "expires_at": {"$add": ["$$NOW", _KEPT_MS]}}}, _adding(grant)]
        doc = await self._rates.find_one_and_update(
            {"_id": job}, stages, upsert=True, return_document=ReturnDocument.AFTER
        )
        return _read(doc)

    async def renew(self, job: str, token: str) -> bool:
        """False if the grant has stopped counting."""
        renewed = {"starts": "$$this.starts", "by": _from_now(GOOD_FOR), "token": token}
        grants = {"$map": {"input": "$grants", "in": {"$cond": [_has(token), renewed, "$$this"]}}}
        match = {"_id": job, "grants.token": token}
        return bool((await self._rates.update_one(match, [{"$set": {"grants": grants}}])).matched_count)

    async def confirm(self, job: str, rate: Rate, token: str, starts: int, ago: float) -> None:
        """Of a grant, so many began, the last of them so many seconds ago. The rest are free again."""
        grain, began = round(rate.grain * 1000), {"$toLong": _from_now(-ago)}
        by = {"$toDate": {"$subtract": [{"$add": [began, grain]}, {"$mod": [began, grain]}]}}
        shared = {"$and": [{"$eq": ["$$this.by", by]}, {"$not": ["$$this.token"]}]}
        others = _where({"$not": [{"$or": [shared, _has(token)]}]})
        stages = [_adding({"starts": {"$add": [_starts_where(shared), starts]}, "by": by}, others)]
        await self._rates.update_one({"_id": job, "grants.token": token}, stages)

    async def grants(self, job: str) -> list[Grant]:
        return _read(await self._rates.find_one({"_id": job}))


def _read(doc: Doc | None) -> list[Grant]:
    return [Grant(each["starts"], each["by"], each.get("token")) for each in doc["grants"]] if doc else []


def _from_now(seconds: float) -> Doc:
    return {"$add": ["$$NOW", round(seconds * 1000)]}


def _has(token: str) -> Doc:
    return {"$eq": ["$$this.token", token]}


def _where(condition: Doc) -> Doc:
    return {"$filter": {"input": {"$ifNull": ["$grants", []]}, "cond": condition}}


def _starts_where(condition: Doc) -> Doc:
    return {"$sum": {"$map": {"input": _where(condition), "in": "$$this.starts"}}}


def _adding(grant: Doc, to: Doc | str = "$grants") -> Doc:
    """Unless it has no starts."""
    return {
        "$set": {"grants": {"$concatArrays": [to, {"$cond": [{"$gt": [grant["starts"], 0]}, [grant], []]}]}}
    }
