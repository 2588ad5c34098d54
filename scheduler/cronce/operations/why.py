"""Why a job is or is not running, in plain words."""

from collections.abc import Iterator
from datetime import datetime

from cronce.membership import Membership
from cronce.operations.lookup import job_named, members_of
from cronce.operations.runs import RAN, progress
from cronce.store.claims import Claim
from cronce.store.connection import Doc
from cronce.store.database import Store
from cronce.text import counted, duration, iso, relative

_SILENT_AFTER = 0.35


async def why(store: Store, name: str) -> str:
    lock, members, now = await job_named(store, name), await members_of(store), await store.now()
    sentences = list(_obstacles(lock, members, now))
    if lock["status"] == "running":
        sentences += _running(lock, members, now)
    elif lock["status"] == "waiting":
        sentences.append(await _waiting(store, lock, now))
    elif not sentences:
        sentences += _idle(lock, now)
    sentences += _disagreement(lock, members)
    if waiting := sum([await store.tasks.count(state, name) for state in ("ready", "blocked")]):
        sentences.append(f"It has {counted(waiting, 'task')} in its queue.")
    if (pending := await store.tasks.count("pending", name) - ("task" in lock.get("run", {}))) > 0:
        sentences.append(f"It has {counted(pending, 'task')} waiting for its lock.")
    if aside := await store.tasks.count("set_aside", name):
        sentences.append(f"It has {counted(aside, 'task')} set aside; see `cronce tasks`.")
    sentences += await _health(store, lock, now)
    return " ".join(sentences)


async def obstacles(store: Store, name: str) -> str:
    """What keeps the job from starting at all, if anything does."""
    return " ".join(_obstacles(await job_named(store, name), await members_of(store), await store.now()))


def _when(moment: datetime, now: datetime) -> str:
    return f"{iso(moment.replace(microsecond=0))} ({relative(moment, now)})"


def _names(leases: list[Doc]) -> str:
    names = [lease["name"] for lease in leases]
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def _obstacles(lock: Doc, members: Membership, now: datetime) -> Iterator[str]:
    name, definition = lock["_id"], lock["definition"]
    knowing = members.knowing(definition)
    if lock["paused"]:
        yield (
            f"{name} was paused by {lock['paused_by']} at {_when(lock['paused_at'], now)}, "
            "so its slots are skipped and its tasks wait; `cronce resume` ends that."
        )
    if lock["spec"].get("enabled") is False:
        yield f"{name} is disabled: its YAML says `enabled: false`."
    elif not members.live:
        yield f"No node is alive, so {name} cannot start."
    elif not knowing:
        yield f"No live node declares {name}; if that is meant, `cronce forget` removes its state."
    elif all(definition in members.catalog(lease).unable for lease in knowing):
        tags = ", ".join(lock["spec"]["run_on"])
        yield f"No live node has the tags that {name} needs ({tags}); start one with --tag."
    elif not (able := members.able(definition)):
        yield f"Every node that could run {name} is drained or stopping."
    elif lock["status"] != "running" and all(k["running"] >= k["max_running"] for k in able):
        yield f"Every node that could run {name} is full (`max_running_per_node`)."


def _running(lock: Doc, members: Membership, now: datetime) -> Iterator[str]:
    attempt = lock["run"]["attempt"]
    yield (
        f"{lock['_id']} is running on {lock['owner']}, which has held its lock since "
        f"{_when(lock['claimed_at'], now)}{f', on attempt {attempt}' if attempt > 1 else ''}."
    )
    lease = next((lease for lease in members.live if lease["_id"] == lock["lease"]), None)
    if lease is None:
        yield "That node's lease has ended, so the next live node to look will record the run as lost."
    elif now - lease["renewed_at"] > (lease["expires_at"] - lease["renewed_at"]) * _SILENT_AFTER:
        yield (
            f"That node was last heard from {relative(lease['renewed_at'], now)}; "
            f"unless it returns, the lock is recovered {relative(lease['expires_at'], now)}."
        )
    if "cancel" in lock:
        yield f"It is being stopped: {lock['cancel']}."


async def _waiting(store: Store, lock: Doc, now: datetime) -> str:
    name = lock["_id"]
    if lock["waits_for"] == "items":
        record = await store.runs.get(Claim.of_lock(lock).run_id)
        counts = (record and await progress(store, record)) or {"done": 0, "total": 0, "failed": 0}
        return "{} is waiting for its items: {done:,} of {total:,} are done, {failed:,} failed.".format(
            name, **counts
        )
    ready = _when(lock["ready_at"], now)
    if lock["ready_at"] > now:
        return f"{name} is waiting to retry: attempt {lock['run']['attempt']} starts at {ready}."
    shared = lock["spec"].get("lock")
    if shared and (holder := await store.jobs.holding(shared)):
        return f"{name} has been in line for the shared lock {shared!r} since {ready}; {holder} holds it."
    return f"{name} has been waiting for a node to start it since {ready}."


def _idle(lock: Doc, now: datetime) -> Iterator[str]:
    name, spec, next_slot = lock["_id"], lock["spec"], lock["next_slot"]
    if lock["guard_until"] and lock["guard_until"] > now and spec.get("drift_guard"):
        until = _when(lock["guard_until"], now)
        yield f"{name} is inside its drift guard until {until}; slots before then are skipped."
    if next_slot:
        jitter = f", plus up to {duration(spec['jitter'])} of jitter" if spec.get("jitter") else ""
        yield f"{name} is idle; its next slot is {_when(next_slot, now)}{jitter}."
    elif spec.get("after"):
        yield f"{name} is idle; it runs after {spec['after']} (when: {spec.get('when', 'success')})."
    elif spec["schedule"].keys() & {"cron", "every"}:
        yield f"{name} is idle, and its schedule has no more slots."
    else:
        yield f"{name} is idle; it has no schedule, and runs on `cronce trigger` or `cronce enqueue`."


def _disagreement(lock: Doc, members: Membership) -> Iterator[str]:
    others = [
        lease for digest in lock["seen"] if digest != lock["definition"] for lease in members.knowing(digest)
    ]
    if others and (winners := members.knowing(lock["definition"])):
        yield (
            f"The nodes disagree about it: the definition on {_names(winners)} holds, "
            f"so {_names(others)} will not run it."
        )


async def _health(store: Store, lock: Doc, now: datetime) -> list[str]:
    sentences, good = [], lock.get("last_success_at")
    if lock.get("failing_since"):
        sentences.append(f"It has been failing since {_when(lock['failing_since'], now)}.")
        for last in await store.runs.recent(lock["_id"], 1, items=False, states=[*RAN[2:], "missed"]):
            sentences.append(f"The run {last['_id']} ended as {last['state']}: {last['reason']}.")
    limit = lock["spec"].get("expect_success_every")
    if limit and not lock["paused"] and (now - (good or lock["created_at"])).total_seconds() > limit:
        since = f"last did {relative(good, now)}" if good else "never has"
        sentences.append(f"It is late: it should succeed every {duration(limit)}, and {since}.")
    return sentences
