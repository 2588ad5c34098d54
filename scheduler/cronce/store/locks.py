"""`job_locks` as locks: claiming, passing over slots, and releasing. jobs.py has the other half.

{ _id: "backup", status: "running", version: 412, owner: "node-a", last_owner: "node-c",
  lease: "…", token: "…",           // who holds it, and by which claim
  slot, cursor, next_slot,          // the run's slot, the last one dealt with, the first one not
  run: {kind: "slot", attempt: 1},  // while running or waiting; `reserved` if claimed ahead of the slot
  waits_for: "retry", ready_at,     // while waiting: "retry", "turn" (a shared lock) or "items"
  holds: "database",                // the shared `lock`; a unique index admits one holder
  owed: [{slot, count, …}], passed, // history that is not yet in `runs`, and the latest such record
  locked_at, claimed_at, ended_at, guard_until, behind, cancel }
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from pymongo import ReturnDocument, UpdateMany
from pymongo.errors import DuplicateKeyError

from cronce.store.claims import Claim, Holder, new_token
from cronce.store.connection import Database, Doc, Session, chunks, find_named

T = TypeVar("T")

_TO_DECIDE = dict.fromkeys(
    (
        *("status", "version", "token", "lease", "definition", "next_slot", "behind", "passed"),
        *("locked_at", "ended_at", "guard_until", "paused", "paused_at", "resumed_at"),
    ),
    True,
)
_HELD = {"lease": {"$gt": ""}}


class SlotStep(NamedTuple):
    """A move of the cursor over one slot. Jobs that make the same move can be claimed in one write."""

    slot: datetime
    following: datetime | None
    arrives_at: datetime
    behind: bool
    fans_out: bool

    @property
    def run(self) -> Doc:
        return {"kind": "slot", "attempt": 1} | ({"fans_out": True} if self.fans_out else {})


class Passing(NamedTuple):
    lock: Doc
    records: list[Doc]
    following: datetime | None


class Release(NamedTuple):
    state: str
    """How the attempt ended; `running` if its items are sealed and yet to run."""
    ended_at: datetime
    guard_until: datetime | None = None
    retry_at: datetime | None = None


def slot_is_open(step: SlotStep, locks: Sequence[Doc]) -> Doc:
    """The cursor is still behind the slot, and nobody has claimed since the locks were read.

    For many locks the last token stands in for the version. A claim that left the cursor alone had a
    token of its own, so it cannot be mistaken for another lock's.
    """
    if len(locks) == 1:
        return {"next_slot": step.slot, "version": locks[0]["version"]}
    return {"next_slot": step.slot, "token": {"$in": list({lock.get("token") for lock in locks})}}


def is_reserved(lock: Doc) -> bool:
    return "lease" in lock and bool(lock["run"].get("reserved") == lock["token"])


def may_reopen(lock: Doc) -> bool:
    """It is held by a reservation, and nothing has been decided about later slots."""
    return is_reserved(lock) and lock["cursor"] == lock["slot"]


def _may_reserve(step: SlotStep) -> Doc:
    return {"status": "idle", "paused": False, "guard_until": {"$not": {"$gt": step.arrives_at}}}


def _reserve(step: SlotStep, holder: Holder) -> Doc:
    times = dict.fromkeys(("claimed_at", "locked_at"), step.arrives_at)
    fields = _advance(step) | times | {"run": step.run | {"reserved": holder.token, "unedited": True}}
    return _take(holder, fields) | {"$currentDate": {"updated_at": True}}


def _may_start(step: SlotStep) -> Doc:
    in_time = [{"$lte": [step.arrives_at, "$$NOW"]}, {"$lte": ["$guard_until", "$$NOW"]}]
    return {"status": "idle", "paused": False, "$expr": {"$and": in_time}}


def _take(holder: Holder | None, fields: Doc, *, first_attempt: bool = True) -> Doc:
    """The update of a claim. With no holder, the run joins the line for a shared lock instead."""
    times = dict.fromkeys(["claimed_at", "updated_at", *(["locked_at"] if first_attempt else [])], True)
    if holder is None:
        waiting = {"status": "waiting", "waits_for": "turn", "token": new_token()}
        return {"$set": fields | waiting, "$currentDate": times | {"ready_at": True}}
    running = {"status": "running", "owner": holder.node, "lease": holder.lease, "token": holder.token}
    return {"$set": fields | running, "$inc": {"version": 1}, "$currentDate": times}


def _advance(step: SlotStep) -> Doc:
    cursor = {"cursor": step.slot, "next_slot": step.following}
    return cursor | {"slot": step.slot, "behind": step.behind, "run": step.run}


def _as_read(lock: Doc) -> Doc:
    return {key: lock.get(key) for key in ("_id", "status", "version", "token", "definition")}


def owe(records: list[Doc]) -> Doc:
    """The part of an update that stores the history which a move of the cursor owes."""
    fields = {"passed": records[-1], "cursor": records[-1]["last_slot"]}
    if any(record["state"] == "missed" for record in records):
        fields["last_state"] = "missed"
    return {"$set": fields, "$push": {"owed": {"$each": records}}}


def _alike(values: Iterable[T], key: Callable[[T], object]) -> Iterator[Sequence[T]]:
    """Those that can share a write. Passing slots over must cost less than running them, or a cluster
    that has fallen behind never catches up."""
    groups: dict[str, list[T]] = defaultdict(list)
    for value in values:
        groups[repr(key(value))].append(value)
    return (some for group in groups.values() for some in chunks(group))


class Locks:
    def __init__(self, db: Database) -> None:
        self._locks = db.job_locks

    async def read(
        self, names: Sequence[str] | None, *, due_by: datetime | None = None, session: Session = None
    ) -> list[Doc]:
        """What a decision about slots needs."""
        due = {"next_slot": {"$lte": due_by}} if due_by else {}
        return await find_named(self._locks, names, due, _TO_DECIDE, session)

    async def claim_slot(self, lock: Doc, step: SlotStep, holder: Holder | None) -> Doc | None:
        match = {"_id": lock["_id"], "definition": lock["definition"]}
        match |= slot_is_open(step, [lock]) | _may_start(step)
        return await self._modify(match, _take(holder, _advance(step)))

    async def claim_slots(
        self, locks: Sequence[Doc], step: SlotStep, holder: Holder, *, ahead: bool
    ) -> dict[str, int]:
        """Many in one write. Returns the new version of each that was won."""
        names = {"_id": {"$in": [lock["_id"] for lock in locks]}}
        # A definition's hash covers the job's name, so one list serves them all.
        match = names | {"definition": {"$in": [lock["definition"] for lock in locks]}}
        match |= slot_is_open(step, locks) | (_may_reserve(step) if ahead else _may_start(step))
        update = _reserve(step, holder) if ahead else _take(holder, _advance(step))
        async with self._locks.database.client.start_session() as session:
            won = (await self._locks.update_many(match, update, hint="_id_", session=session)).modified_count
            if won in (0, len(locks)):
                return {lock["_id"]: lock["version"] + 1 for lock in locks if won}
            stamped = self._locks.find(
                names | {"token": holder.token, "lease": holder.lease}, {"version": True}, session=session
            )
            return {lock["_id"]: lock["version"] for lock in await stamped.to_list()}

    async def objections(self, lease: str, tokens: list[str], due: datetime) -> dict[str, str | None]:
        """The reserved jobs that must not start after all, each with the reason if it was cancelled."""
        changed = [{"paused": True}, {"cancel": {"$exists": True}}, {"run.unedited": None}]
        match = {
            "lease": lease,
            "token": {"$in": tokens},
            "$or": [*changed, {"$expr": {"$gt": [due, "$$NOW"]}}],
        }
        locks = await self._locks.find(match, ["cancel"], hint="lease_1").to_list()
        return {lock["_id"]: lock.get("cancel") for lock in locks}

    async def reopen(self, reserved: Iterable[tuple[str, str]]) -> None:
        """By job and token, and only after a verdict that they do not start. The version stays raised."""
        by_token: dict[str, list[str]] = defaultdict(list)
        for job, token in reserved:
            by_token[token].append(job)
        for token, names in by_token.items():
            match: Doc = {
                "_id": {"$in": names},
                "token": token,
                "run.reserved": token,
                "lease": _HELD["lease"],
            }
            match["$expr"] = {"$eq": ["$cursor", "$slot"]}
            idle = {"status": "idle", "owner": None, "token": new_token(), "next_slot": "$slot"}
            stages: list[Doc] = [
                {"$set": idle | {"updated_at": "$$NOW"}},
                {"$unset": ["lease", "run", "cancel"]},
            ]
            await self._locks.update_many(match, stages, hint="_id_")

    async def claim_for_task(self, lock: Doc, slot: datetime, run: Doc, holder: Holder | None) -> Doc | None:
        update = _take(holder, {"slot": slot, "run": run, "behind": False})
        return await self._modify(_as_read(lock) | {"paused": False}, update)

    async def claim_waiting(self, lock: Doc, holder: Holder) -> Doc | None:
        match = _as_read(lock) | {"paused": False, "cancel": None, "$expr": {"$lte": ["$ready_at", "$$NOW"]}}
        shared = {"holds": lock["spec"]["lock"]} if lock["spec"].get("lock") else {}
        update = _take(holder, shared, first_attempt=False) | {"$unset": {"waits_for": "", "ready_at": ""}}
        try:
            return await self._modify(match, update)
        except DuplicateKeyError:
            return None

    async def pass_over(self, passings: Sequence[Passing]) -> int:
        """Returns how many cursors were still where they were read."""
        writes = []
        for same in _alike(passings, lambda each: (each.lock["next_slot"], each.records, each.following)):
            lock, records, following = same[0]
            update: Doc = owe(records) | {"$currentDate": {"updated_at": True}}
            update["$set"]["next_slot"] = following
            match = {key: {"$in": [each.lock[key] for each in same]} for key in ("_id", "definition")}
            writes.append(UpdateMany(match | {"next_slot": lock["next_slot"]}, update, hint="_id_"))
        results = [await self._locks.bulk_write(list(part), ordered=False) for part in chunks(writes)]
        return sum(result.matched_count for result in results)

    async def owing(self, names: Sequence[str] | None, limit: int) -> list[Doc]:
        owes: Doc = {"owed.count": {"$gt": 0}} | ({} if names is None else {"_id": {"$in": names}})
        return await self._locks.find(
            owes, {"owed": True, "spec": True}, limit=limit, batch_size=limit
        ).to_list()

    async def clear_owed(self, locks: Sequence[Doc]) -> None:
        writes = [
            UpdateMany(
                {"_id": {"$in": [lock["_id"] for lock in same]}}, {"$pullAll": {"owed": same[0]["owed"]}}
            )
            for same in _alike(locks, lambda lock: lock["owed"])
        ]
        await self._locks.bulk_write(writes, ordered=False)

    async def release(self, releases: Iterable[tuple[Claim, Release]]) -> None:
        alike: dict[tuple[str, str | None, str | None, Release], list[str]] = defaultdict(list)
        for claim, release in releases:
            alike[claim.token, claim.lease, claim.node, release].append(claim.job)
        writes = [
            UpdateMany(
                {
                    "_id": {"$in": names},
                    "token": token,
                    "lease": lease,
                    "status": "running" if lease else "waiting",
                },
                _let_go(node, release),
                hint="_id_",
            )
            for (token, lease, node, release), names in alike.items()
        ]
        if writes:
            await self._locks.bulk_write(writes, ordered=False)

    async def request_cancel(self, lock: Doc, reason: str) -> bool:
        """Of the run that was read, whichever of its attempts is under way."""
        match = {"_id": lock["_id"], "locked_at": lock["locked_at"], "status": {"$ne": "idle"}}
        return bool((await self._locks.update_one(match, {"$set": {"cancel": reason}})).matched_count)

    async def waiting(self, ready_by: datetime, session: Session = None) -> list[Doc]:
        """Longest waiting first."""
        match = {
            "ready_at": {"$exists": True},
            "$or": [{"ready_at": {"$lte": ready_by}}, {"cancel": {"$exists": True}}],
        }
        found = await self._locks.find(match, session=session, hint="ready_at_1").to_list()
        return sorted(found, key=lambda lock: (lock["ready_at"], lock["_id"]))

    async def shared_locks_held(self) -> set[str]:
        return set(await self._locks.distinct("holds", {"holds": {"$gt": ""}}))

    async def holders(self, session: Session) -> list[str]:
        return await self._locks.distinct("lease", _HELD, session=session)

    async def held_by(self, leases: list[str]) -> list[Doc]:
        return await self._locks.find({"lease": {"$in": leases}}, limit=1000).to_list()

    async def needing_attention(self, lease: str, tokens: list[str]) -> list[Doc]:
        """Of a lease's locks, those to cancel and those claimed with one of the tokens."""
        which = [{"cancel": {"$exists": True}}, {"token": {"$in": tokens}}]
        return await self._locks.find({"lease": lease, "$or": which}).to_list()

    async def _modify(self, match: Doc, update: Doc) -> Doc | None:
        return await self._locks.find_one_and_update(match, update, return_document=ReturnDocument.AFTER)


def _let_go(node: str | None, release: Release) -> Doc:
    fields: Doc = {"owner": None} | ({"last_owner": node} if node else {})
    gone, update = ["lease"], {}
    if release.state == "running":
        fields |= {"status": "waiting", "waits_for": "items", "ready_at": release.ended_at}
    elif release.retry_at:
        fields |= {"status": "waiting", "waits_for": "retry", "ready_at": release.retry_at}
        fields["last_state"] = release.state
        gone.append("holds")
        update["$inc"] = {"run.attempt": 1, "run.losses" if release.state == "lost" else "run.failures": 1}
    else:
        fields |= {"status": "idle", "last_state": release.state}
        fields |= {"ended_at": release.ended_at, "guard_until": release.guard_until}
        gone += ["holds", "run", "cancel", "waits_for", "ready_at"]
        if release.state == "succeeded":
            fields["last_success_at"] = release.ended_at
            gone.append("failing_since")
    return update | {"$set": fields, "$unset": dict.fromkeys(gone, ""), "$currentDate": {"updated_at": True}}
