"""Reads for the dashboard. It repeats them every few seconds, so none may grow with history."""

from collections.abc import Sequence
from datetime import datetime

from cronce.store.connection import Database, Doc

_BRIEF = dict.fromkeys(("job", "state", "count", "slot", "node", "started_at", "finished_at", "total"), True)


class Overview:
    def __init__(self, db: Database) -> None:
        self._runs, self._locks = db.runs, db.job_locks

    async def latest_of_each(self, jobs: Sequence[str], limit: int) -> list[Doc]:
        """Each job's newest records, newest first, in one round trip."""
        newest = [
            {"$match": {"is_item": False}},
            {"$sort": {"recorded_at": -1}},
            {"$limit": limit},
            {"$project": _BRIEF},
        ]
        # A join, not a stage for each job: Atlas's free tier allows 50 stages.
        join = {"from": self._runs.name, "localField": "_id", "foreignField": "job", "pipeline": newest}
        stages: list[Doc] = [
            {"$match": {"_id": {"$in": jobs}}},
            {"$project": {"_id": True}},
            {"$lookup": join | {"as": "records"}},
        ]
        locks = await self._locks.aggregate(stages, batchSize=len(jobs) + 1)
        return [record for lock in await locks.to_list() for record in lock["records"]]

    async def newest(self, job: str | None, limit: int) -> list[Doc]:
        match: Doc = {"is_item": {"$in": [False, True]}} | ({} if job is None else {"job": job})
        order = [("recorded_at", -1)]
        fields = _BRIEF | {"recorded_at": True}
        return await self._runs.find(match, fields, sort=order, limit=limit, batch_size=limit).to_list()

    async def locked_across(self, moment: datetime, limit: int) -> list[str]:
        """The jobs whose latest run began before the moment and had not ended by then."""
        going_on = [{"status": {"$ne": "idle"}}, {"ended_at": {"$gte": moment}}]
        match = {"locked_at": {"$lt": moment}, "$or": going_on}
        return [lock["_id"] for lock in await self._locks.find(match, ["_id"], limit=limit).to_list()]

    async def lost_since(self, moment: datetime, limit: int) -> list[Doc]:
        """Newest first."""
        match = {"state": "lost", "finished_at": {"$gte": moment}}
        return await self._runs.find(
            match, {"output": False}, sort=[("finished_at", -1)], limit=limit
        ).to_list()
