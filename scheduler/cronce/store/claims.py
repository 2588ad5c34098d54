"""An attempt that holds a lock or a task, in the one form that running and settling it need."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from cronce.store.connection import Doc


class Holder(NamedTuple):
    lease: str
    node: str
    token: str
    """New for every claim, so that a claim whose reply was lost can be recognised."""


def new_token() -> str:
    return secrets.token_hex(8)


@lru_cache(maxsize=256)
def _stamp(slot: datetime) -> str:
    return slot.strftime("%Y%m%dT%H%M%SZ")


def slot_work(job: str, slot: datetime) -> str:
    """What all the attempts at a slot have in common. A run's id is this, a dot and the attempt."""
    return f"{job}@{_stamp(slot)}"


def run_id_of(doc: Doc) -> str:
    """The latest attempt at a task."""
    return f"{doc.get('work', doc['_id'])}.{doc['attempt']}"


@dataclass(slots=True, eq=False)
class Claim:
    job: str
    spec: Doc
    run_id: str
    slot: datetime
    fence: int
    claimed_at: datetime
    token: str
    lease: str | None
    """None while the lock is waiting."""
    node: str | None
    details: Doc
    """The lock's `run`, or the task: `kind`, `attempt`, and whatever else that kind has."""
    task: str | None = None
    on_lock: bool = True
    cancel: str | None = None
    announced: bool = False
    """A `running` record may have been written."""

    @classmethod
    def of_lock(cls, lock: Doc) -> "Claim":
        run = lock["run"]
        return cls(
            job=lock["_id"],
            spec=lock["spec"],
            run_id=f"{run.get('work') or slot_work(lock['_id'], lock['slot'])}.{run['attempt']}",
            slot=lock["slot"],
            fence=lock["version"],
            claimed_at=lock["claimed_at"],
            token=lock["token"],
            lease=lock.get("lease"),
            node=lock["owner"],
            details=run,
            task=run.get("task"),
            cancel=lock.get("cancel"),
        )

    @classmethod
    def of_task(cls, task: Doc, spec: Doc) -> "Claim":
        return cls(
            job=task["job"],
            spec=spec,
            run_id=run_id_of(task),
            slot=task["slot"],
            fence=task["attempt"],
            claimed_at=task["claimed_at"],
            token=task["token"],
            lease=task["lease"],
            node=task["owner"],
            details=task,
            task=task["_id"],
            on_lock=False,
            cancel=task.get("cancel"),
        )

    @property
    def kind(self) -> str:
        return str(self.details["kind"])

    @property
    def fans_out(self) -> bool:
        return self.on_lock and bool(self.details.get("fans_out"))
