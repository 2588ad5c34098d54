"""Model values with plain defaults. Times are seconds since 1970, and the job's slots are a minute apart."""

from cronce.model.claim import Attempt, Claim
from cronce.model.lease import Catalog, Identity, Lease, Members, Report
from cronce.model.lock import Health, Lock, Status, WaitingLock, WaitsFor
from cronce.model.run import Ending, Kind, RunState
from cronce.model.spec import Spec
from cronce.model.task import Task, TaskState
from cronce.text import utc


def at(seconds):
    return None if seconds is None else utc(seconds)


def _dated(fields):
    """Numbers that stand for times become dates."""
    times = ("_at", "_until", "_since", "slot", "last_decided")
    return {key: at(value) if key.endswith(times) else value for key, value in fields.items()}


def spec(every=60, **keys):
    return Spec.of({"schedule": {"every": every} if every else {}, **keys})


def health(**fields):
    return Health(job="job", **_dated({"created_at": 0} | fields))


def lock(**fields):
    return Lock(**{"job": "job", "definition": "new", "spec": spec(), "health": health()} | _dated(fields))


def waiting(job="job", waits_for=WaitsFor.TURN, cancel=None, **fields):
    held = claim(job=job, lease=None, node=None, cancel=cancel)
    fields = _dated({"definition": "new", "spec": spec(), "ready_at": 0} | fields)
    return WaitingLock(job=job, status=Status.WAITING, waits_for=waits_for, claim=held, **fields)


def claim(kind=Kind.SLOT, **fields):
    """It takes the fields of its attempt too."""
    of_attempt = {key: fields.pop(key) for key in list(fields) if key in Attempt.__dataclass_fields__}
    attempt = Attempt(kind, **{"task": None if kind is Kind.SLOT else "task"} | of_attempt)
    plain = {"job": "job", "spec": spec(), "run_id": "run.1", "slot": 60, "claimed_at": 61, "fence": 7}
    plain |= {
        "token": "token",
        "lease": "lease",
        "node": "a",
        "on_lock": kind not in (Kind.MESSAGE, Kind.ITEM),
    }
    return Claim(attempt=attempt, **_dated(plain | fields))


def ending(state, finished_at=70, **fields):
    return Ending(RunState(state), at(finished_at), **fields)


def task(**fields):
    plain = {"id": "task", "job": "job", "kind": Kind.TRIGGER, "state": TaskState.PENDING}
    return Task(**_dated(plain | {"slot": 5, "ready_at": 6, "created_at": 7} | fields))


CATALOGS = {
    "old": Catalog(frozenset({"old"})),
    "new": Catalog(frozenset({"new"})),
    "new, untagged": Catalog(frozenset({"new"}), unable=frozenset({"new"})),
}


def lease(name="a", has="new", *, renewed_at=0, seconds=45, ready=True, stopping=False, **fields):
    health = {key: fields.pop(key) for key in ("unwell", "ailments") if key in fields}
    return Lease(
        id=name,
        identity=Identity(name=name, host="host", pid=1, tags=(), version="1", tzdata="1"),
        report=Report(catalog=has, ready=ready and not health.get("unwell"), stopping=stopping, **health),
        started_at=at(0),
        renewed_at=at(renewed_at),
        expires_at=at(renewed_at + seconds),
        **fields,
    )


def members(*leases):
    return Members.among(leases, CATALOGS)
