"""`runs`: history. A run's id derives from what it ran, so writing it twice changes nothing.

{ _id: "backup@20270301T023000Z.1", run_id, job, slot, attempt, kind, state, reason, count, node,
  started_at, finished_at, exit_code, item, parent_run_id, is_item, fence, task,
  output: {head, tail, length}, total, failed,  // the last two for a fan-out
  recorded_at, expires_at, schema_version }
"""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pymongo import UpdateOne

from cronce.store import schema
from cronce.store.claims import Claim
from cronce.store.connection import Database, Doc, Session, duplicates

_BLANK = {
    **dict.fromkeys(("reason", "node", "started_at", "finished_at", "exit_code", "item", "parent_run_id")),
    "count": 1,
    "is_item": False,
    "schema_version": schema.VERSION,
}
_NO_OUTPUT = {"output": False}
_DEEPEST_ITEM = 20


def _running(claim: Claim) -> Doc:
    details = claim.details
    record = {
        "_id": claim.run_id,
        "run_id": claim.run_id,
        "job": claim.job,
        "slot": claim.slot,
        "attempt": details["attempt"],
        "kind": details["kind"],
        "state": "running",
        **_BLANK,
        "node": claim.node,
        "started_at": claim.claimed_at if claim.lease else None,
        "recorded_at": claim.claimed_at,
        "fence": claim.fence,
    }
    if claim.task:
        record["task"] = claim.task
        record["parent_run_id"] = details.get("parent_run_id")
        if "item" in details:
            item = json.loads(details["item"])
            record["item"] = item if _fits_bson(item, 0) else details["item"]
            record["is_item"] = True
    return record


def _fits_bson(value: Any, depth: int) -> bool:
    if depth > _DEEPEST_ITEM:
        return False
    if isinstance(value, dict):
        return all(not re.search(r"[$\0]", key) and _fits_bson(v, depth + 1) for key, v in value.items())
    if isinstance(value, list):
        return all(_fits_bson(v, depth + 1) for v in value)
    return not isinstance(value, int) or abs(value) < 2**63


class Runs:
    def __init__(self, db: Database) -> None:
        self._runs = db.runs

    async def announce(self, claims: Sequence[Claim]) -> None:
        await duplicates(self._runs.insert_many(map(_running, claims), ordered=False))

    async def set_output(self, outputs: Mapping[str, Doc]) -> None:
        writes = [
            UpdateOne({"_id": run_id, "state": "running"}, {"$set": {"output": output}})
            for run_id, output in outputs.items()
        ]
        await self._runs.bulk_write(writes, ordered=False)

    async def finish(self, endings: Sequence[tuple[Claim, Doc]]) -> dict[str, Doc]:
        """The first ending of a run wins. Returns the stored records of the runs that already had one.

        Sealing a fan-out's list counts as the ending of its owner's part: it sets `total`.
        """
        rest = [pair for pair in endings if pair[0].announced]
        if new := [pair for pair in endings if not pair[0].announced]:
            records = [_running(claim) | ending for claim, ending in new]
            rest += [new[index] for index in await duplicates(self._runs.insert_many(records, ordered=False))]
        if not rest:
            return {}
        writes = []
        for claim, ending in rest:
            match: Doc = {"_id": claim.run_id, "state": "running"}
            if claim.lease:
                match["total"] = {"$exists": False}
            base = {key: value for key, value in _running(claim).items() if key not in ending}
            writes.append(UpdateOne(match, {"$set": ending, "$setOnInsert": base}, upsert=True))
        async with self._runs.database.client.start_session() as session:
            beaten = await duplicates(self._runs.bulk_write(writes, ordered=False, session=session))
            if beaten:
                # An upsert is also refused when the run's announcement lands at the same moment.
                again = self._runs.bulk_write([writes[n] for n in beaten], ordered=False, session=session)
                beaten = [beaten[index] for index in await duplicates(again)]
            ids = [rest[index][0].run_id for index in beaten]
            stored = (
                await self._runs.find({"_id": {"$in": ids}}, _NO_OUTPUT, session=session).to_list()
                if ids
                else []
            )
        return {record["_id"]: record for record in stored}

    async def add_late_report(self, run_id: str, ending: Doc) -> None:
        """What a node knows of a run that was written off while it was away. The state stands."""
        fields = {"reported_state": ending["state"]} | {
            key: ending[key] for key in ("output",) if key in ending
        }
        await self._runs.update_one({"_id": run_id, "state": "lost"}, {"$set": fields})

    async def record_passed(
        self, owed: Sequence[tuple[str, Doc]], now: datetime, expires_at: datetime
    ) -> None:
        """Skipped and missed slots. A record grows while its stretch goes on."""
        same = {"attempt": 0, "kind": "slot", "expires_at": expires_at, "finished_at": now}
        # Sorted by its first slot, so that it comes before the run that ended the stretch.
        records: list[Doc] = [
            {"_id": record["run_id"], "job": job, "recorded_at": record["slot"]} | _BLANK | record | same
            for job, record in owed
        ]
        # Inserts are the cheaper by far, and one of a single slot is nearly always new.
        new = [record for record in records if record["count"] == 1]
        if new:
            await duplicates(self._runs.insert_many(new, ordered=False))
        writes = []
        for record in records:
            if record["count"] > 1:
                growing = {
                    key: record.pop(key) for key in ("count", "last_slot", "expires_at", "finished_at")
                }
                update = {"$setOnInsert": record, "$max": growing}
                writes.append(UpdateOne({"_id": record["_id"]}, update, upsert=True))
        if writes:
            await self._runs.bulk_write(writes, ordered=False)

    async def last_attempt(self, work: str, session: Session = None) -> int:
        attempts = self._runs.find(
            {"_id": {"$regex": f"^{re.escape(work)}\\.[0-9]+$"}}, ["attempt"], session=session
        )
        return max((int(record["attempt"]) for record in await attempts.to_list()), default=0)

    async def get(self, run_id: str, session: Session = None) -> Doc | None:
        return await self._runs.find_one({"_id": run_id}, session=session)

    async def recent(
        self,
        job: str | None,
        limit: int,
        *,
        items: bool = True,
        states: Sequence[str] = (),
        since: datetime | None = None,
    ) -> list[Doc]:
        """Newest first, without their output."""
        match: Doc = {"is_item": {"$in": [False, True]} if items else False}
        if job is not None:
            match["job"] = job
        if states:
            match["state"] = {"$in": list(states)}
        if since:
            match["recorded_at"] = {"$gte": since}
        return await self._runs.find(match, _NO_OUTPUT, sort=[("recorded_at", -1)], limit=limit).to_list()

    async def read(self, run_ids: list[str]) -> list[Doc]:
        return await self._runs.find({"_id": {"$in": run_ids}}, _NO_OUTPUT).to_list()

    async def abandon(self, job: str, reason: str, now: datetime, expires_at: datetime) -> None:
        ending = {"state": "cancelled", "reason": reason, "finished_at": now, "expires_at": expires_at}
        await self._runs.update_many({"job": job, "state": "running"}, {"$set": ending})
