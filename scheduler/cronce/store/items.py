"""A fan-out's items, which are tasks, and `item_lists`, where `enqueue --each` leaves its lines.

{ _id: "<run id>-0412", kind: "item", item: "<JSON text>", position, shards, parent_run_id, source,
  open_in: "<run id>",     // until it has finished; the run is complete when none has this
  failed_in: "<run id>" }  // if it finished without success
{ list: "<task id>", part: 0, items: ["<JSON text>", …] }
"""

from collections.abc import Sequence
from datetime import datetime

from cronce.store.claims import Claim
from cronce.store.connection import CHUNK, Database, Doc, Session, chunks
from cronce.store.schema import TASKS_BY_STATE

_ITEMS_IN_A_PART = 500  # At the largest, half of what a document can hold.


class Items:
    def __init__(self, db: Database) -> None:
        self._tasks, self._lists, self._locks = db.tasks, db.item_lists, db.job_locks

    async def release_some(self, job: str, run_id: str, now: datetime) -> bool:
        """Make a chunk of a sealed list ready. False once there are no more."""
        ids = await self._held(job, run_id)
        if ids:
            update = {"$set": {"state": "ready", "ready_at": now}}
            await self._tasks.update_many({"_id": {"$in": ids}, "state": "held"}, update, hint="_id_")
        return bool(ids)

    async def discard(self, job: str, run_id: str) -> None:
        """The items of a list that was never sealed."""
        while ids := await self._held(job, run_id):
            await self._tasks.delete_many({"_id": {"$in": ids}})

    async def run_holding(self, job: str, session: Session) -> str | None:
        lock = await self._locks.find_one({"_id": job, "run": {"$exists": True}}, session=session)
        return Claim.of_lock(lock).run_id if lock else None

    async def any_open(self, run_id: str, session: Session) -> bool:
        return await self._tasks.find_one({"open_in": run_id}, ["_id"], session=session) is not None

    async def count_open(self, run_id: str) -> int:
        return await self._tasks.count_documents({"open_in": run_id})

    async def count_failed(self, run_id: str, session: Session = None) -> int:
        return await self._tasks.count_documents({"failed_in": run_id}, session=session)

    async def failed(self, run_id: str, limit: int = 0, session: Session = None) -> list[Doc]:
        fields = ["item", "position", "shards", "attempt", "outcome"]
        cursor = self._tasks.find(
            {"failed_in": run_id}, fields, limit=limit, batch_size=CHUNK, session=session
        )
        return sorted([item async for item in cursor], key=lambda item: item["position"])

    async def expire_failed(self, run_id: str, expires_at: datetime) -> None:
        await self._change_failed(run_id, {"expires_at": None}, {"expires_at": expires_at})

    async def mark_redone(self, run_id: str) -> None:
        """A retry has taken over the run's failed items, so they are no longer set aside."""
        await self._change_failed(run_id, {"state": "set_aside"}, {"state": "done"})

    async def put_list(self, name: str, items: Sequence[str], until: datetime) -> None:
        """It expires, in case its task is never added, unless `keep_list` follows."""
        for part, some in enumerate(chunks(items, _ITEMS_IN_A_PART)):
            await self._lists.insert_one({"list": name, "part": part, "items": some, "expires_at": until})

    async def keep_list(self, name: str, until: datetime) -> None:
        # Only that expiry: the run may have ended already, and set its own.
        await self._lists.update_many({"list": name, "expires_at": until}, {"$unset": {"expires_at": ""}})

    async def read_list(self, name: str) -> list[str]:
        parts = self._lists.find({"list": name}, sort=[("part", 1)])
        return [item async for part in parts for item in part["items"]]

    async def expire_list(self, name: str, expires_at: datetime) -> None:
        await self._lists.update_many({"list": name}, {"$set": {"expires_at": expires_at}})

    async def _change_failed(self, run_id: str, match: Doc, fields: Doc) -> None:
        found = self._tasks.find({"failed_in": run_id} | match, ["_id"], batch_size=CHUNK)
        for ids in chunks([item["_id"] async for item in found]):
            await self._tasks.update_many({"_id": {"$in": ids}}, {"$set": fields})

    async def _held(self, job: str, run_id: str) -> list[str]:
        match = {"state": "held", "job": job, "parent_run_id": run_id}
        held = self._tasks.find(match, ["_id"], limit=CHUNK, batch_size=CHUNK, hint=TASKS_BY_STATE)
        return [item["_id"] for item in await held.to_list()]
