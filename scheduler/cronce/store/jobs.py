"""`job_locks` as the list of jobs: their definitions, pauses and health. locks.py has the other half.

{ _id: "backup", description, paused, paused_by, paused_at, resumed_at,
  definition: "…", spec: {schedule: {…}, retries: 2},  // the winning hash, and its published keys
  seen: ["…", "…"],                                    // hashes, in the order first seen
  last_state, last_success_at, failing_since, created_at, updated_at, schema_version }
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from pymongo import UpdateMany, UpdateOne

from cronce.store import schema
from cronce.store.connection import Database, Doc, Session, chunks, duplicates, find_named
from cronce.store.locks import owe

_MOST_SEEN = 32
_BULKY = {"run.payload": False, "run.parent": False, "owed": False, "passed": False}
_EVER = {"$exists": True}


class Definition(NamedTuple):
    job: str
    digest: str
    description: str
    spec: Doc

    def fields(self) -> Doc:
        return {"definition": self.digest, "description": self.description, "spec": self.spec}


class Adoption(NamedTuple):
    lock: Doc
    definition: Definition
    next_slot: datetime | None
    left_behind: list[Doc]


class Jobs:
    def __init__(self, db: Database) -> None:
        self._locks = db.job_locks

    async def get(self, name: str) -> Doc | None:
        return await self._locks.find_one({"_id": name}, _BULKY)

    async def read(
        self, names: Sequence[str] | None = None, fields: Iterable[str] = (), session: Session = None
    ) -> list[Doc]:
        projection = dict.fromkeys(fields, True) or _BULKY
        return await find_named(self._locks, names, {}, projection, session)

    async def page(
        self, search: str, now: datetime, skip: int, limit: int | None, only: str | None = None
    ) -> Doc:
        """`jobs`, those that need attention first, and `counts` by condition, of those that match."""
        pattern = {"$regex": re.escape(search.replace("\0", "")), "$options": "i"}
        matching = {"$or": [{"_id": pattern}, {"description": pattern}]} if search else {}
        since = {"$ifNull": ["$last_success_at", "$created_at"]}
        expected_by = {"$add": [since, {"$multiply": ["$spec.expect_success_every", 1000]}]}
        conditions = {
            "disabled": {"$eq": ["$spec.enabled", False]},
            "failing": "$failing_since",
            "late": {
                "$and": ["$spec.expect_success_every", {"$not": "$paused"}, {"$lt": [expected_by, now]}]
            },
            "running": {"$eq": ["$status", "running"]},
            "waiting": {"$eq": ["$status", "waiting"]},
            "paused": "$paused",
        }
        branches = [{"case": case, "then": name} for name, case in conditions.items()]
        order = ["failing", "late", "running", "waiting", "paused", "ok", "disabled"]
        window = [{"$skip": skip}, *([{"$limit": limit}] if limit else [])]
        cursor = await self._locks.aggregate(
            [
                {"$match": {"_id": only} if only else matching},
                {"$project": {"condition": {"$switch": {"branches": branches, "default": "ok"}}}},
                {"$set": {"place": {"$indexOfArray": [order, "$condition"]}}},
                {
                    "$facet": {
                        "jobs": [{"$sort": {"place": 1, "_id": 1}}, *window, {"$unset": "place"}],
                        "counts": [{"$group": {"_id": "$condition", "count": {"$sum": 1}}}],
                    }
                },
            ],
            allowDiskUse=True,
        )
        (found,) = await cursor.to_list()
        locks = {lock["_id"]: lock for lock in await self.read([job["_id"] for job in found["jobs"]])}
        return {
            "jobs": [locks[job["_id"]] | job for job in found["jobs"] if job["_id"] in locks],
            "counts": dict.fromkeys(order, 0) | {row["_id"]: row["count"] for row in found["counts"]},
        }

    async def holding(self, shared_lock: str) -> str | None:
        lock = await self._locks.find_one({"holds": shared_lock}, ["_id"])
        return lock["_id"] if lock else None

    async def followers_of(self, names: list[str]) -> list[Doc]:
        return await self._locks.find({"spec.after": {"$in": names}}, ["spec", "definition"]).to_list()

    async def create(self, jobs: Sequence[tuple[Definition, datetime | None]], now: datetime) -> bool:
        """False if some existed."""
        existed = []
        idle = {"status": "idle", "version": 0, "paused": False, "schema_version": schema.VERSION}
        idle |= dict.fromkeys(("owner", "last_owner", "slot", "locked_at", "guard_until", "last_state"))
        for part in chunks(jobs):
            locks = [
                {"_id": definition.job, **idle, **definition.fields(), "seen": [definition.digest]}
                | {"next_slot": next_slot, "created_at": now, "updated_at": now}
                for definition, next_slot in part
            ]
            existed += await duplicates(self._locks.insert_many(locks, ordered=False))
        return not existed

    async def adopt(self, adoptions: Sequence[Adoption]) -> int:
        """Make these the winning definitions, where the locks are as they were read."""
        writes = []
        for lock, definition, next_slot, left_behind in adoptions:
            update = owe(left_behind) if left_behind else {"$set": {}}
            update["$set"] |= definition.fields() | {"next_slot": next_slot}
            if definition.digest not in lock["seen"]:
                update["$set"]["seen"] = [*lock["seen"], definition.digest][-_MOST_SEEN:]
            update["$unset"] = {"run.unedited": ""}  # So that a reservation does not start the old one.
            match = {key: lock[key] for key in ("_id", "definition", "seen", "next_slot")}
            writes.append(UpdateOne(match, update | {"$currentDate": {"updated_at": True}}))
        results = [await self._locks.bulk_write(list(part), ordered=False) for part in chunks(writes)]
        return sum(result.matched_count for result in results)

    async def set_paused(self, name: str | None, paused: bool, by: str) -> int:
        """One job, or all."""
        fields: Doc = {"paused": paused, "paused_by": by if paused else None}
        times = {"paused_at" if paused else "resumed_at": True, "updated_at": True}
        match = {"_id": _EVER if name is None else name, "paused": not paused}
        return (await self._locks.update_many(match, {"$set": fields, "$currentDate": times})).modified_count

    async def mark_failing(self, since: Mapping[str, datetime]) -> None:
        alike: dict[datetime, list[str]] = defaultdict(list)
        for name, moment in since.items():
            alike[moment].append(name)
        writes = [
            UpdateMany(
                {"_id": {"$in": names}, "failing_since": None, "last_success_at": {"$not": {"$gt": moment}}},
                {"$set": {"failing_since": moment}},
            )
            for moment, names in alike.items()
        ]
        if writes:
            await self._locks.bulk_write(writes, ordered=False)

    async def note_message(self, name: str, state: str, ended_at: datetime) -> None:
        """The outcome of a queue message, which has no release to carry it."""
        update: Doc = {"$set": {"last_state": state}}
        if state == "succeeded":
            update |= {"$max": {"last_success_at": ended_at}, "$unset": {"failing_since": ""}}
        await self._locks.update_one({"_id": name}, update)

    async def delete(self, lock: Doc) -> bool:
        match = {key: lock[key] for key in ("_id", "version", "status")}
        return bool((await self._locks.delete_one(match)).deleted_count)
