"""Reads for the dashboard. It repeats them every few seconds, so none may grow with history."""

from collections.abc import Sequence
from datetime import datetime

from cronce.model.lock import Status
from cronce.model.run import Run, RunBrief, RunState
from cronce.store.connection import Database, Doc
from cronce.store.run_documents import BRIEF, read_brief, read_run


class Overview:
    def __init__(self, db: Database) -> None:
        self._runs, self._locks = db.runs, db.job_locks

    async def latest_of_each(self, jobs: Sequence[str], limit: int) -> list[RunBrief]:
        """Each job's newest records, newest first, in one round trip."""
        newest = [
            {"$match": {"is_item": False}},
            {"$sort": {"recorded_at": -1}},
            {"$limit": limit},
            {"$project": BRIEF},
        ]
        # A join, not a stage for each job: Atlas's free tier allows 50 stages.
        join = {"from": self._runs.name, "localField": "_id", "foreignField": "job", "pipeline": newest}
        stages: list[Doc] = [
            {"$match": {"_id": {"$in": jobs}}},
            {"$project": {"_id": True}},
            {"$lookup": join | {"as": "records"}},
        ]
        locks = await self._locks.aggregate(stages, batchSize=len(jobs) + 1)
        return [read_brief(record) for lock in await locks.to_list() for record in lock["records"]]

    async def newest(self, job: str | None, limit: int) -> list[RunBrief]:
        match: Doc = {"is_item": {"$in": [False, True]}} | ({} if job is None else {"job": job})
        order = [("recorded_at", -1)]
        records = await self._runs.find(match, BRIEF, sort=order, limit=limit, batch_size=limit).to_list()
        return [read_brief(record) for record in records]

    async def locked_across(self, moment: datetime, limit: int) -> list[str]:
        """The jobs whose latest run began before the moment and had not ended by then."""
        going_on = [{"status": {"$ne": Status.IDLE}}, {"ended_at": {"$gte": moment}}]
        match = {"locked_at": {"$lt": moment}, "$or": going_on}
        return [lock["_id"] for lock in await self._locks.find(match, ["_id"], limit=limit).to_list()]

    async def lost_since(self, moment: datetime, limit: int) -> list[Run]:
        """Newest first."""
        match = {"state": RunState.LOST, "finished_at": {"$gte": moment}}
        records = self._runs.find(match, {"output": False}, sort=[("finished_at", -1)], limit=limit)
        return [read_run(record) for record in await records.to_list()]
