"""A month of history, as a busy cluster leaves it, with what makes a search unlucky."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from heapq import merge
from random import Random
from typing import Any

from cronce.model.claim import NO_INPUTS, Attempt, Claim, Ended, Inputs, Item
from cronce.model.followers import follower_id
from cronce.model.origin import Origin
from cronce.model.run import Ending, Kind, Output, Passed, RunState, slot_work
from cronce.model.spec import Spec
from cronce.store.run_documents import ended_fields, passed_record, running_record

Doc = dict[str, Any]

DAYS = 30
LEFT, APART = "left", "node-2"
"""The node that left three weeks ago, and the one that never ran the busy queue."""
KEY = "customer-7"
_DAY, _SECOND = timedelta(days=1), timedelta(seconds=1)
_PROBE = {"call": "benchmarks.probe:scheduled"}
_RARE = (RunState.FAILED,) * 7 + (RunState.TIMED_OUT, RunState.LOST, RunState.CANCELLED)
_OUTPUT = Output("connected\n" + "wrote 1,000 rows\n" * 6, "", 112)
_SPEC = Spec()
_PIPELINES = 0.022


@dataclass(frozen=True)
class Past:
    """Of about `size` runs. The shares of its jobs are in `records`."""

    size: int
    now: datetime

    def ago(self, days: float) -> datetime:
        return (self.now - days * _DAY).replace(microsecond=0)

    @property
    def fan_out(self) -> str:
        return f"{slot_work('export', self.ago(2))}.1"

    @property
    def items(self) -> int:
        return self.size // 10

    @property
    def daily(self) -> list[str]:
        """Jobs that are all due together."""
        return [f"daily-{n}" for n in range(self.size // 200)]

    @property
    def pulses(self) -> list[datetime]:
        """A job's slots: every minute of the half of the day that is furthest from now."""
        first = self.ago(DAYS - 1).replace(second=0)
        minutes = (first + 60 * n * _SECOND for n in range((DAYS - 1) * 24 * 60))
        return [at for at in minutes if 6 <= (at.hour - self.now.hour) % 24 < 18][: self.size // 100]

    def item(self, position: int) -> str:
        return f"{self.fan_out}-{position:0{len(str(self.items - 1))}}"

    def jobs(self) -> dict[str, Doc]:
        """None of them is due while it is measured."""
        later = _PROBE | {"schedule": f"0 {(self.now.hour + 12) % 24} * * *"}
        jobs = dict.fromkeys((*self.daily, "tick", "broken", "poll", "backup", "extract", "slow"), later)
        jobs |= dict.fromkeys(("send", "mail", "report"), _PROBE)
        hours = ",".join(str((self.now.hour + ahead) % 24) for ahead in range(6, 18))
        jobs["pulse"] = _PROBE | {"schedule": f"* {hours} * * *"}
        return jobs | {"load": _PROBE | {"after": "extract"}, "export": later | {"for_each": {"shards": 9}}}

    def records(self) -> Iterator[Doc]:
        """In the order in which they were made, since that decides how they lie on disk."""
        draw = Random(0)
        parts = [
            self._messages(draw, 0.35),
            self._slots(draw, "tick", 0.25),
            (self._run(draw, "pulse", at) for at in self.pulses),
            self._bursts(draw),
            self._fan_out(draw),
            self._slots(draw, "broken", 0.043, RunState.FAILED),
            self._slots(draw, "poll", 0.043, RunState.SKIPPED),
            self._pipelines(draw, _PIPELINES),
            self._stretches(0.01),
            (
                self._run(draw, "backup", self.ago(day + 0.4), took=3 * 3600)
                for day in range(DAYS - 1, -1, -1)
            ),
        ]
        return merge(*parts, key=lambda record: record["recorded_at"])

    def failed_items(self) -> Iterator[Doc]:
        """Their tasks, which outlast those of the others."""
        times = dict.fromkeys(("slot", "ready_at", "created_at", "finished_at"), self.ago(2))
        alike = times | {
            "job": "export",
            "kind": "item",
            "state": "set_aside",
            "outcome": "failed",
            "attempt": 1,
        }
        alike |= {"parent_run_id": self.fan_out, "failed_in": self.fan_out, "turn": 0}
        return (
            alike | {"_id": self.item(n), "item": str(n), "position": n} for n in range(0, self.items, 50)
        )

    def followers(self) -> Iterator[Doc]:
        """Their tasks, through which a pipeline's steps are found."""
        alike = {"job": "load", "kind": "follower", "state": "done", "outcome": "succeeded", "attempt": 1}
        for at in self._moments(_PIPELINES):
            parent = f"{slot_work('extract', at)}.1"
            times = dict.fromkeys(("slot", "ready_at", "created_at", "finished_at"), at)
            yield alike | times | {"_id": follower_id("load", parent), "parent_run_id": parent, "turn": 0}

    def audit(self) -> Iterator[Doc]:
        """Nearly all of it is an application's schedules."""
        for n, at in enumerate(self._moments(0.1)):
            action, job = ("schedule", "report") if n % 1000 else ("trigger", "backup")
            by = {"who": "shop", "via": "client", "address": None, "confirmed": True}
            yield by | {
                "_id": f"{n:024x}",
                "at": at,
                "action": action,
                "job": job,
                "about": [job],
                "details": {},
            }

    def _moments(self, share: float) -> Iterator[datetime]:
        count = max(1, round(self.size * share))
        return (self.ago(DAYS * n / count) for n in range(count, 0, -1))

    def _node(self, draw: Random, job: str, at: datetime) -> str:
        nodes = ["node-0", "node-1", *([APART] * 3 if job != "send" else [])]
        return draw.choice([*nodes, LEFT] if at < self.now - 21 * _DAY else nodes)

    def _run(
        self,
        draw: Random,
        job: str,
        at: datetime,
        state: RunState | None = None,
        *,
        took: float | None = None,
        work: str | None = None,
        slot: datetime | None = None,
        attempt: Attempt | None = None,
    ) -> Doc:
        name, node = f"{work or slot_work(job, at)}.1", self._node(draw, job, at)
        claim = Claim(
            job, _SPEC, name, slot or at, attempt or Attempt(Kind.SLOT, 1), 1, at, "", "lease", node
        )
        state = state or (draw.choice(_RARE) if draw.random() < 0.02 else RunState.SUCCEEDED)
        end = at + _SECOND * (took or draw.lognormvariate(-0.5, 1.5))
        reason = None if state is RunState.SUCCEEDED else "the other side said no"
        ending = Ending(state, end, reason, at, output=_OUTPUT)
        return running_record(claim) | ended_fields(Ended(claim, ending, False), end + (DAYS + 1) * _DAY)

    def _slots(self, draw: Random, job: str, share: float, state: RunState | None = None) -> Iterator[Doc]:
        return (self._run(draw, job, at, state) for at in self._moments(share))

    def _bursts(self, draw: Random) -> Iterator[Doc]:
        return (self._run(draw, job, self.ago(day - 0.5)) for day in range(DAYS, 0, -1) for job in self.daily)

    def _messages(self, draw: Random, share: float) -> Iterator[Doc]:
        """A third have a key, and one in twenty was delayed by an hour."""
        for n, at in enumerate(self._moments(share)):
            task, key = (
                f"{int(at.timestamp() * 1000):011x}{n:010x}",
                None if n % 3 else f"customer-{n // 3 % 100}",
            )
            accepted = at if n % 20 else at - 3600 * _SECOND
            attempt = Attempt(Kind.MESSAGE, 1, task=task, inputs=NO_INPUTS, key=key)
            yield self._run(draw, "send", at, work=task, slot=accepted, attempt=attempt)

    def _fan_out(self, draw: Random) -> Iterator[Doc]:
        """It takes an hour, and its items are claimed in batches."""
        began, failed = self.ago(2), len(range(0, self.items, 50))
        yield self._run(draw, "export", began, RunState.FAILED, took=3700) | {
            "total": self.items,
            "failed": failed,
        }
        given = Attempt(Kind.ITEM, 1, inputs=Inputs(parent_run_id=self.fan_out))
        for n in range(self.items):
            at = began + _SECOND * (1 + 3600 * (n - n % 500) // self.items)
            attempt = replace(given, task=self.item(n), item=Item(json.dumps(n), n))
            state = RunState.SUCCEEDED if n % 50 else RunState.FAILED
            yield self._run(
                draw, "export", at, state, took=0.5, work=self.item(n), slot=began, attempt=attempt
            )

    def _pipelines(self, draw: Random, share: float) -> Iterator[Doc]:
        for at in self._moments(share):
            yield (parent := self._run(draw, "extract", at, RunState.SUCCEEDED, took=1))
            task, origin = follower_id("load", parent["_id"]), Origin("extract", slot_work("extract", at), at)
            inputs = Inputs(parent_run_id=parent["_id"], origin=origin.text)
            attempt = Attempt(Kind.FOLLOWER, 1, task=task, inputs=inputs)
            yield self._run(draw, "load", at + _SECOND, work=task, slot=at, attempt=attempt)

    def _stretches(self, share: float) -> Iterator[Doc]:
        for at in self._moments(share):
            passed = Passed(at, at + 120 * _SECOND, 3, RunState.SKIPPED, "the last run was still going")
            yield passed_record("slow", passed, at, at + (DAYS + 1) * _DAY)
