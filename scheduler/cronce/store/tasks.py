"""The guarded writes of a task's transitions. groups.py has that of a group, and items.py those of items.

A write that loses a race changes nothing, and its result says so. task_documents.py shows the document,
task_reads.py has the reads, and cancels.py the writes that cancel one run of a message.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pymongo import UpdateMany, UpdateOne

from cronce.model.claim import Claim, Holder, is_firing
from cronce.model.portions import portions, task_weight
from cronce.model.run import FINE, Kind, RunState
from cronce.model.spec import Spec
from cronce.model.task import OneTask, OpenItems, Selection, TasksOfJob, TaskState
from cronce.model.task_transitions import (
    Add,
    AddClaimed,
    AnyEnd,
    CancelItems,
    CancelWaiting,
    ClaimTasks,
    Dispatch,
    Finish,
    Forget,
    HandBack,
    PutBack,
    RejoinGroup,
    RequestCancel,
    Requeue,
    RetryLater,
    Seize,
    SendToLock,
    SetAside,
)
from cronce.reading import MIB
from cronce.store.claims import holder_fields, input_fields, new_token, read_inputs
from cronce.store.connection import CHUNK, Database, Doc, in_order
from cronce.store.groups import place_fields
from cronce.store.queries import duplicates, one_of
from cronce.store.schema import TASKS_BY_STATE
from cronce.store.task_documents import BULKY, new_document, read_claim
from cronce.store.task_reads import UNSTARTED_SLOT, TaskReads, is_for

_HOLDING = dict.fromkeys(("lease", "token", "seat", "seized"), "")
_INHERITED = dict.fromkeys((*BULKY, "key", "first_key", "timezone"), True) | {"_id": False}
_NOT_OF_A_CLAIM = dict.fromkeys(("state", "turn", "created_at", "schema_version", "open_in"), False)


class Tasks(TaskReads):
    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self._lists = db.item_lists

    async def add(self, moves: Sequence[Add]) -> list[Add]:
        """Returns those that were refused."""
        refused: list[Add] = []
        for part in portions(moves, task_weight, MIB):
            nudge = new_token()
            insert = self._tasks.insert_many([new_document(move, nudge) for move in part], ordered=False)
            refused += [part[index] for index in await duplicates(insert)]
        return refused

    async def add_claimed(self, move: AddClaimed, holder: Holder, spec: Spec) -> list[Claim]:
        """Returns those that were not refused."""
        claimed = holder_fields(holder) | {"state": move.TO, "attempt": 1}
        docs = [new_document(task, "") | claimed | {"claimed_at": task.at} for task in move.tasks]
        refused = set(await duplicates(self._tasks.insert_many(docs, ordered=False)))
        return [read_claim(doc, spec) for index, doc in enumerate(docs) if index not in refused]

    async def send_to_lock(self, move: SendToLock) -> int:
        match = {"_id": {"$in": move.ids}, "state": one_of(move.FROM)}
        return (await self._tasks.update_many(match, {"$set": {"state": move.TO}})).matched_count

    async def dispatch(self, move: Dispatch) -> None:
        fields = {"state": move.TO, "turn": move.turn}
        update = {"$set": fields, "$max": {"attempt": move.attempts}}
        await self._tasks.update_one({"_id": move.id, "state": one_of(move.FROM)}, update)

    async def claim(self, move: ClaimTasks, holder: Holder, spec: Spec) -> dict[str, Claim]:
        """Stamps the tasks with the holder's token, and reads back which it won. By their ids."""

        def stamp(**own: int) -> Doc:
            fields = {"state": move.TO} | holder_fields(holder) | own
            return {"$set": fields, "$inc": {"attempt": 1}, "$currentDate": {"claimed_at": True}}

        among, ready = {"_id": {"$in": move.ids}}, is_ready(move)
        if move.items and not move.stranded:
            ready |= is_for(holder.lease)
        numbers = {name: given for name, given in (("seat", move.seats), ("fence", move.fences)) if given}
        async with in_order(self._tasks.database) as session:
            if numbers:
                writes = [
                    UpdateOne({"_id": one} | ready, stamp(**dict(zip(numbers, own, strict=True))))
                    for one, *own in zip(move.ids, *numbers.values(), strict=False)
                ]
                await duplicates(self._tasks.bulk_write(writes, ordered=False, session=session))
            else:
                stamped = await self._tasks.update_many(among | ready, stamp(), hint="_id_", session=session)
                if not stamped.matched_count:
                    return {}
            ours = self._tasks.find(among | {"token": holder.token}, _NOT_OF_A_CLAIM, session=session)
            won = await ours.batch_size(len(move.ids) + 1).to_list()
        await self._add_inherited(won)
        return {doc["_id"]: read_claim(doc, spec) for doc in won}

    async def hand_back(self, move: HandBack) -> int:
        update = {"$set": {"state": move.TO}, "$unset": _HOLDING}
        writes = [
            UpdateOne({"_id": each.attempt.task} | _is_not_seized(each) | still_held_by(each), update)
            for each in move.claims
        ]
        return (await self._tasks.bulk_write(writes)).matched_count

    async def put_back(self, move: PutBack) -> int:
        update = {"$set": {"state": move.TO}, "$inc": {"attempt": -1}, "$unset": _HOLDING}
        alike: dict[str, list[Claim]] = defaultdict(list)
        for claim in move.claims:
            alike[claim.token].append(claim)
        writes = [
            UpdateMany(_all_held(same) | _is_not_seized(same[0]), update, hint="_id_")
            for same in alike.values()
        ]
        return (await self._tasks.bulk_write(writes, ordered=False)).matched_count

    async def seize(self, move: Seize) -> None:
        match = {"state": one_of(move.FROM), "lease": {"$in": move.leases}}
        await self._tasks.update_many(match, [{"$set": {"seized": "$lease"}}])

    async def end(self, ends: Iterable[tuple[Claim, AnyEnd]]) -> int:
        """Returns how many of the claims still held their tasks."""
        writes: list[UpdateOne | UpdateMany] = []
        alike: dict[tuple[str, str | None, bool, AnyEnd], list[Claim]] = defaultdict(list)
        for claim, move in ends:
            attempt = claim.attempt
            grouped = attempt.inputs.group is not None
            if claim.on_lock:
                update = ending_update(move, None, grouped)
                update["$set"]["attempt"] = attempt.number
                if isinstance(move, SetAside):  # They tell a later cancel which attempts were of this run.
                    update["$inc"] = {"failures": attempt.failures, "losses": attempt.losses}
                unfinished = {"state": TaskState.PENDING, "attempt": {"$lt": attempt.number}}
                writes.append(UpdateOne({"_id": attempt.task} | unfinished, update))
            else:
                fan_out = attempt.inputs.parent_run_id if attempt.item else None
                alike[claim.token, fan_out, grouped, move].append(claim)
        for (_, fan_out, grouped, move), same in alike.items():
            writes.append(UpdateMany(_all_held(same), ending_update(move, fan_out, grouped), hint="_id_"))
        return (await self._tasks.bulk_write(writes, ordered=False)).matched_count if writes else 0

    async def request_cancel(self, move: RequestCancel) -> int:
        running: Doc = {"state": one_of(move.FROM)}
        # Items are asked again with each chunk that is cancelled. Looking for slots would read all that wait.
        are_items = isinstance(move.which, OpenItems)
        match = selected(move.which) | (running if are_items else {"$or": [running, UNSTARTED_SLOT]})
        update, index = {"$set": {"cancel": move.reason}}, TASKS_BY_STATE if are_items else None
        return (await self._tasks.update_many(match, update, hint=index)).matched_count

    async def cancel_some(self, move: CancelWaiting | CancelItems) -> int:
        """A chunk of them. Returns how many; call again until that is none."""
        match = selected(move.which) | {"state": one_of(move.FROM)}
        match["$or"] = [{"kind": {"$ne": Kind.SLOT}}, {"outcome": {"$exists": True}}]
        fields = ["open_in", "group", "list", "kind", "timezone", "outcome"]
        docs = await self._tasks.find(match, fields, limit=CHUNK).to_list()
        if lists := [doc["list"] for doc in docs if "list" in doc]:
            await self._lists.update_many({"list": {"$in": lists}}, {"$set": {"expires_at": move.expires_at}})
        alike: dict[tuple[str | None, bool, bool], list[str]] = defaultdict(list)
        for doc in docs:
            unrecorded = is_firing(Kind(doc["kind"]), read_inputs(doc)) and "outcome" not in doc
            alike[doc.get("open_in"), "group" in doc, unrecorded].append(doc["_id"])
        finish, writes = Finish(RunState.CANCELLED, move.at, move.expires_at), []
        for (fan_out, grouped, unrecorded), ids in alike.items():
            among, update = match | {"_id": {"$in": ids}}, ending_update(finish, fan_out, grouped)
            if unrecorded:
                among["outcome"], update["$set"]["unrecorded"] = None, True
            writes.append(UpdateMany(among, update, hint="_id_"))
        return (await self._tasks.bulk_write(writes)).modified_count if writes else 0

    async def requeue(self, move: Requeue | RejoinGroup) -> bool:
        fields = {"state": move.TO, "ready_at": move.at} | input_fields(move.redo)
        if isinstance(move, RejoinGroup):
            fields |= place_fields(move.place, new_token())
        gone = ("failures", "losses", "cancel", "outcome", "finished_at", "expires_at")
        update = {"$set": fields, "$unset": dict.fromkeys(gone, "")}
        match = {"_id": move.id, "state": one_of(move.FROM)}
        return bool((await self._tasks.update_one(match, update)).modified_count)

    async def forget_some(self, move: Forget) -> Counter[TaskState]:
        """A chunk of them. Returns how many were in each state; call again until that is none."""
        match = {"state": one_of(move.FROM), "job": move.job}
        docs = await self._tasks.find(match, ["list", "state"], limit=CHUNK).to_list()
        if lists := [doc["list"] for doc in docs if "list" in doc]:
            await self._lists.delete_many({"list": {"$in": lists}})
        await self._tasks.delete_many({"_id": {"$in": [doc["_id"] for doc in docs]}})
        return Counter(TaskState(doc["state"]) for doc in docs)

    async def _add_inherited(self, docs: list[Doc]) -> None:
        """An item is told its run's payload and parent, which are stored once."""
        for source in {doc["source"] for doc in docs if "source" in doc}:
            inherited = await self._tasks.find_one({"_id": source}, _INHERITED)
            for doc in docs:
                if doc.get("source") == source:
                    doc.update(inherited or {})


def is_ready(move: ClaimTasks) -> Doc:
    ready: Doc = {"state": one_of(move.FROM), "ready_at": {"$lte": move.due_by}}
    return ready if move.items else ready | {"kind": {"$ne": Kind.ITEM}}


def still_held_by(claim: Claim) -> Doc:
    """A task has a token only while it is running."""
    return {"token": claim.token}


def _is_not_seized(claim: Claim) -> Doc:
    return {"seized": {"$ne": claim.lease}}


def _all_held(claims: Sequence[Claim]) -> Doc:
    """They have one token."""
    return {"_id": {"$in": [claim.attempt.task for claim in claims]}} | still_held_by(claims[0])


def selected(which: Selection) -> Doc:
    match which:
        case OneTask():
            return {"_id": which.id}
        case OpenItems():
            return {"job": which.job, "open_in": which.run_id}
        case TasksOfJob():
            return {"job": which.job, "kind": {"$ne": Kind.ITEM}, "_id": {"$ne": which.other_than}}


def ending_update(move: RetryLater | Finish | SetAside, fan_out: str | None, grouped: bool) -> Doc:
    fields: Doc = {"state": move.TO, "outcome": move.outcome}
    if isinstance(move, RetryLater):
        counts = {"turn": 1} | ({move.counts_as.value: 1} if move.counts_as else {})
        fields |= {"ready_at": move.ready_at, "solo": True}
        return {"$set": fields, "$inc": counts, "$unset": _HOLDING}
    fields["finished_at"] = move.at
    if fan_out and move.outcome not in FINE:
        fields["failed_in"] = fan_out  # It must outlast its fan-out, which gives it an expiry.
    elif isinstance(move, Finish):
        fields["expires_at"] = move.expires_at
    if grouped:
        fields["nudge"] = new_token()
    return {"$set": fields, "$unset": _HOLDING | dict.fromkeys(("open_in", "head", "behind"), "")}
