"""`tasks`: durable work that is not a slot. groups.py orders them, and items.py has a fan-out's.

    { _id, job, kind: "message", state: "ready", slot, ready_at, payload: "<JSON text>", key,
      turn,                                   // whose turn it is, modulo the number of nodes
      attempt, failures, losses, solo,        // `solo`: never again in a batch
      lease, token, owner, claimed_at, seat,  // while running; a unique `seat` enforces max_parallel
      cancel, outcome, created_at, finished_at, expires_at, schema_version }

States: `held` (its list is not sealed), `blocked` (behind others of its group), `pending` (it needs the
job's lock, and stays so until its run ends), `ready`, `running`, `done` and `set_aside`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from pymongo import UpdateMany, UpdateOne

from cronce.store import schema
from cronce.store.claims import Claim, Holder, new_token
from cronce.store.connection import Database, Doc, Session, chunks, duplicates
from cronce.store.schema import TASKS_BY_STATE

WAITING = ("blocked", "pending", "ready")
STATES = ("held", *WAITING, "running", "set_aside", "done")
OLDEST_FIRST = [("ready_at", 1), ("_id", 1)]
_HOLDING = dict.fromkeys(("lease", "token", "seat"), "")


class Finish(NamedTuple):
    outcome: str
    at: datetime
    retry_at: datetime | None = None
    counts_as: str | None = None
    """For a retry: `failures`, `losses`, or None where its batch was to blame."""
    expires_at: datetime | None = None
    """None sets the task aside, to be kept until somebody deals with it."""


class Selection(NamedTuple):
    """One task, a fan-out's items, or a job's other tasks."""

    task: str | None = None
    job: str | None = None
    items_of: str | None = None
    other_than: str | None = None

    def match(self) -> Doc:
        if self.task:
            return {"_id": self.task}
        if self.items_of:
            return {"job": self.job, "open_in": self.items_of}
        return {"job": self.job, "kind": {"$ne": "item"}, "_id": {"$ne": self.other_than}}


def new_task(task_id: str, job: str, kind: str, state: str, now: datetime, /, **fields: object) -> Doc:
    base = {"_id": task_id, "job": job, "kind": kind, "state": state, "attempt": 0, "turn": 0}
    base |= {"slot": now, "ready_at": now, "created_at": now, "schema_version": schema.VERSION}
    return base | {key: value for key, value in fields.items() if value is not None}


class Tasks:
    def __init__(self, db: Database) -> None:
        self._tasks, self._lists = db.tasks, db.item_lists

    async def add(self, tasks: Sequence[Doc]) -> list[Doc]:
        """Returns those that were left out, because their id or key is known."""
        known: list[Doc] = []
        for part in chunks(tasks):
            known += [part[index] for index in await duplicates(self._tasks.insert_many(part, ordered=False))]
        return known

    async def get(self, task_id: str) -> Doc | None:
        return await self._tasks.find_one({"_id": task_id})

    async def ids_by_key(self, job: str, keys: Sequence[str]) -> dict[str, str]:
        found: list[Doc] = []
        for part in chunks(keys):
            found += await self._tasks.find(
                {"job": job, "key": {"$in": part, "$exists": True}}, ["key"]
            ).to_list()
        return {task["key"]: task["_id"] for task in found}

    async def jobs_with(self, state: str) -> list[str]:
        return await self._tasks.distinct("job", {"state": state})

    async def oldest(self, state: str, job: str, limit: int, session: Session = None) -> list[Doc]:
        return await self._tasks.find(
            {"state": state, "job": job}, sort=OLDEST_FIRST, limit=limit, hint=TASKS_BY_STATE, session=session
        ).to_list()

    async def candidates(self, job: str, limit: int, *, in_detail: bool) -> list[Doc]:
        """The oldest ready tasks. Without the detail, the index alone answers."""
        fields = ["_id", "ready_at", "turn", *(["kind", "solo"] if in_detail else [])]
        return await self._tasks.find(
            {"state": "ready", "job": job},
            fields,
            sort=OLDEST_FIRST,
            limit=limit,
            batch_size=limit,
            hint=TASKS_BY_STATE,
        ).to_list()

    async def send_to_lock(self, ids: list[str]) -> None:
        await self._tasks.update_many({"_id": {"$in": ids}, "state": "ready"}, {"$set": {"state": "pending"}})

    async def seats_taken(self, job: str) -> set[int]:
        return set(await self._tasks.distinct("seat", {"job": job, "seat": {"$exists": True}}))

    async def claim(
        self, ids: list[str], holder: Holder, now: datetime, seats: Sequence[int] = ()
    ) -> dict[str, Doc]:
        """Stamp the tasks that are still ready, each with its seat if there are seats, and read them back."""
        ready = {"state": "ready", "ready_at": {"$lte": now}}

        def stamp(**more: int) -> Doc:
            fields = {"state": "running", "lease": holder.lease, "token": holder.token, "owner": holder.node}
            return {"$set": fields | more, "$inc": {"attempt": 1}, "$currentDate": {"claimed_at": True}}

        async with self._tasks.database.client.start_session() as session:
            if seats:
                writes = [
                    UpdateOne({"_id": one} | ready, stamp(seat=s)) for one, s in zip(ids, seats, strict=False)
                ]
                await duplicates(self._tasks.bulk_write(writes, ordered=False, session=session))
            else:
                match = {"_id": {"$in": ids}} | ready
                if not (
                    await self._tasks.update_many(match, stamp(), hint="_id_", session=session)
                ).matched_count:
                    return {}
            mine = {"_id": {"$in": ids}, "token": holder.token}
            won = await self._tasks.find(mine, session=session, batch_size=len(ids) + 1).to_list()
        return {task["_id"]: task for task in won}

    async def hand_back(self, tasks: Sequence[Doc]) -> None:
        """Claimed, and never started. The attempt's number is spent, since recovery may be recording it."""
        update = {"$set": {"state": "ready"}, "$unset": _HOLDING}
        await self._tasks.bulk_write(
            [UpdateOne({"_id": t["_id"], "token": t["token"]}, update) for t in tasks]
        )

    async def finish(self, finishes: Iterable[tuple[Claim, Finish]]) -> None:
        writes: list[UpdateOne | UpdateMany] = []
        alike: dict[tuple[str, str | None, bool, Finish], list[str | None]] = defaultdict(list)
        for claim, finish in finishes:
            grouped = "group" in claim.details
            if claim.on_lock:
                attempt = claim.details["attempt"]
                update = _ending(finish, None, grouped)
                update["$set"]["attempt"] = attempt
                writes.append(
                    UpdateOne({"_id": claim.task, "state": "pending", "attempt": {"$lt": attempt}}, update)
                )
            else:
                alike[claim.token, claim.details.get("open_in"), grouped, finish].append(claim.task)
        for (token, fan_out, grouped, finish), ids in alike.items():
            update = _retrying(finish) if finish.retry_at else _ending(finish, fan_out, grouped)
            writes.append(UpdateMany({"_id": {"$in": ids}, "token": token}, update, hint="_id_"))
        if writes:
            await self._tasks.bulk_write(writes, ordered=False)

    async def holders(self, session: Session) -> list[str]:
        return await self._tasks.distinct("lease", {"state": "running"}, session=session)

    async def held_by(self, leases: list[str]) -> list[Doc]:
        return await self._tasks.find({"state": "running", "lease": {"$in": leases}}, limit=1000).to_list()

    async def needing_attention(self, lease: str, tokens: list[str]) -> list[Doc]:
        """Of a lease's tasks, those to cancel and those claimed with one of the tokens."""
        which = [{"cancel": {"$exists": True}}, {"token": {"$in": tokens}}]
        return await self._tasks.find({"state": "running", "lease": lease, "$or": which}).to_list()

    async def cancel_running(self, which: Selection, reason: str) -> int:
        update = {"$set": {"cancel": reason}}
        return (await self._tasks.update_many(which.match() | {"state": "running"}, update)).matched_count

    async def cancel_waiting(self, which: Selection, states: Sequence[str], finish: Finish) -> int:
        """A chunk of the tasks that have not started. Returns how many; call again until that is none."""
        match = which.match() | {"state": {"$in": list(states)}}
        tasks = await self._tasks.find(match, ["open_in", "group", "list"], limit=2000).to_list()
        if lists := [task["list"] for task in tasks if "list" in task]:
            await self._lists.update_many(
                {"list": {"$in": lists}}, {"$set": {"expires_at": finish.expires_at}}
            )
        alike: dict[tuple[str | None, bool], list[str]] = defaultdict(list)
        for task in tasks:
            alike[task.get("open_in"), "group" in task].append(task["_id"])
        writes = [
            UpdateMany(match | {"_id": {"$in": ids}}, _ending(finish, *key), hint="_id_")
            for key, ids in alike.items()
        ]
        return (await self._tasks.bulk_write(writes)).modified_count if writes else 0

    async def requeue(self, task: Doc, now: datetime, fields: Doc) -> bool:
        """Give a finished message its attempts anew."""
        gone = ("failures", "losses", "cancel", "outcome", "finished_at", "expires_at")
        update = {"$set": {"state": "ready", "ready_at": now} | fields, "$unset": dict.fromkeys(gone, "")}
        match = {"_id": task["_id"], "state": {"$in": ["done", "set_aside"]}}
        return bool((await self._tasks.update_one(match, update)).modified_count)

    async def listing(self, state: str, job: str | None, limit: int) -> list[Doc]:
        match = {"state": state} | ({} if job is None else {"job": job})
        order = [("job", 1), *OLDEST_FIRST]
        return await self._tasks.find(match, sort=order, limit=limit, hint=TASKS_BY_STATE).to_list()

    async def set_aside_messages(self, job: str) -> list[str]:
        match = {"state": "set_aside", "job": job, "kind": "message"}
        return [
            task["_id"] async for task in self._tasks.find(match, ["_id"], sort=OLDEST_FIRST, batch_size=2000)
        ]

    async def count(self, state: str, job: str) -> int:
        reply = await self._tasks.database.command("count", "tasks", query={"state": state, "job": job})
        return int(reply["n"])

    async def delete_some(self, job: str) -> int:
        """A chunk of a job's tasks. Returns how many; call again until that is none."""
        tasks = await self._tasks.find({"state": {"$in": STATES}, "job": job}, ["list"], limit=2000).to_list()
        if lists := [task["list"] for task in tasks if "list" in task]:
            await self._lists.delete_many({"list": {"$in": lists}})
        return (
            await self._tasks.delete_many({"_id": {"$in": [task["_id"] for task in tasks]}})
        ).deleted_count


def _retrying(finish: Finish) -> Doc:
    fields: Doc = {"state": "ready", "ready_at": finish.retry_at, "outcome": finish.outcome, "solo": True}
    counts = {"turn": 1} | ({finish.counts_as: 1} if finish.counts_as else {})
    return {"$set": fields, "$inc": counts, "$unset": _HOLDING}


def _ending(finish: Finish, fan_out: str | None, grouped: bool) -> Doc:
    fields: Doc = {"state": "done" if finish.expires_at else "set_aside"}
    fields |= {"outcome": finish.outcome, "finished_at": finish.at}
    if fan_out and finish.outcome != "succeeded":
        fields["failed_in"] = fan_out  # It must outlast its fan-out, which gives it an expiry.
    elif finish.expires_at:
        fields["expires_at"] = finish.expires_at
    if grouped:
        fields["nudge"] = new_token()
    return {"$set": fields, "$unset": _HOLDING | dict.fromkeys(("open_in", "head", "behind"), "")}
