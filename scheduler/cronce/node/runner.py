"""Runs what this node has claimed, and keeps the history of running runs up to date."""

import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple

from cronce.config.job import Job
from cronce.errors import UsageError
from cronce.node import fanout, reports
from cronce.node.routines import Signal
from cronce.node.settler import Settler
from cronce.node.state import NodeState
from cronce.runners.facts import Facts
from cronce.runners.link import Outcome, SupervisorLink
from cronce.runners.recipes import Recipes
from cronce.runners.sources import Stamps
from cronce.store.claims import Claim
from cronce.store.connection import Doc, chunks
from cronce.text import iso, utc

# A run that ends sooner is written to history once, not twice.
_ANNOUNCE_AFTER = 0.15


class Call(NamedTuple):
    """One start of a job's code. It has several claims only with `batch`."""

    job: Job
    claims: Sequence[Claim]


class Runner:
    def __init__(self, node: NodeState, settler: Settler, imported: Callable[[Stamps], None]) -> None:
        self._node, self._settler = node, settler
        self.supervisor = SupervisorLink(self._on_output, imported)
        self.signal = Signal()
        self.calls: dict[str, Call] = {}
        """By the run id of each claim."""
        self._lock_holders: set[tuple[str, str]] = set()
        self._recipes = Recipes(node.config.python)
        self._unannounced: dict[Claim, float] = {}
        self._outputs: dict[str, Doc] = {}
        self._stops: dict[str, tuple[str, str]] = {}

    def warm(self, folder: str) -> None:
        """After each load of the configuration, and each edit of the code."""
        node = self._node
        self._recipes = Recipes(node.config.python, folder)
        jobs = [job for job in node.config.jobs.values() if node.can_run(job) and not job.keys.command]
        self.supervisor.warm(folder, (self._recipes.work(job) for job in jobs))

    def start(self, calls: Sequence[Call]) -> None:
        """Each call must have a place set aside in `node.running`. Their claims are of one lease."""
        if not calls:
            return
        lease = calls[0].claims[0].lease or ""
        plain = [call for call in calls if not call.claims[0].fans_out]
        outcomes = self.supervisor.start(
            lease, [(self._recipes.work(call.job), _facts(call)) for call in plain]
        )
        now = time.monotonic()
        for call in calls:
            for claim in call.claims:
                self.calls[claim.run_id], self._unannounced[claim] = call, now
                if claim.on_lock:
                    self._lock_holders.add((claim.job, claim.token))
        for call, outcome in zip(plain, outcomes, strict=True):
            self._node.routines.spawn(self._attend(call, outcome))
        for call in calls:
            if call.claims[0].fans_out:
                self._node.routines.spawn(self._attend(call, self._expand(call)))
        self.signal.wake(_ANNOUNCE_AFTER)
        reports.started(self._node, [call.claims[0] for call in calls])

    def is_running(self, lock: Doc) -> bool:
        """The run that holds this lock is still going here."""
        return (lock["_id"], lock.get("token")) in self._lock_holders

    def cancel(self, run_id: str, reason: str) -> None:
        if call := self.calls.get(run_id):
            for claim in call.claims:
                if claim.run_id == run_id:
                    claim.cancel = reason
            self._stop(call, "cancelled", reason)

    def cancel_unstarted(self, call: Call, reason: str) -> None:
        now = self._node.clock.date()
        self._settler.submit(call.claims[0], {"state": "cancelled", "reason": reason, "finished_at": now})
        self._node.free(1)

    def stop_all(self, reason: str, *, at_once: bool) -> None:
        for call in self.calls.values():
            self._stop(call, "lost", reason, at_once=at_once)

    async def publish(self) -> None:
        """The records of runs that are still going, and their output so far."""
        await self._settler.wait_for_quiet()
        runs, due_by = self._node.store.runs, time.monotonic() - _ANNOUNCE_AFTER
        due = [claim for claim, started in self._unannounced.items() if started <= due_by]
        for some in chunks(due, 500):
            claims = [claim for claim in some if claim in self._unannounced]
            for claim in claims:
                claim.announced = True
            if claims:
                await runs.announce(claims)
            for claim in claims:
                self._unannounced.pop(claim, None)
        unannounced = {claim.run_id for claim in self._unannounced}
        if outputs := {run_id: text for run_id, text in self._outputs.items() if run_id not in unannounced}:
            await runs.set_output(outputs)
            self._outputs = {key: text for key, text in self._outputs.items() if outputs.get(key) is not text}
        if self._unannounced:
            self.signal.wake(_ANNOUNCE_AFTER)

    def _stop(self, call: Call, state: str, reason: str, *, at_once: bool = False) -> None:
        run_id = call.claims[0].run_id
        self._stops.setdefault(run_id, (state, reason))
        self.supervisor.stop(run_id, state, reason, at_once=at_once)

    async def _attend(self, call: Call, work: Awaitable[Outcome]) -> None:
        outcome = Outcome("lost", time.monotonic(), time.monotonic(), "its node met an unexpected error")
        try:
            outcome = await work
        finally:
            self._wind_up(call, outcome)

    def _wind_up(self, call: Call, outcome: Outcome) -> None:
        node, first = self._node, call.claims[0]
        ending: Doc = {"state": outcome.state, "started_at": utc(node.clock.at(outcome.started))}
        if outcome.state == "running":
            ending["total"] = outcome.total
        else:
            ending["finished_at"] = utc(node.clock.at(outcome.ended))
            ending["reason"], ending["exit_code"] = outcome.reason, outcome.exit_code
        if len(call.claims) > 1:
            ending["batch"] = first.run_id
        for claim in call.claims:
            del self.calls[claim.run_id]
            self._unannounced.pop(claim, None)
            with_output = claim is first and outcome.output
            self._settler.submit(claim, ending | {"output": outcome.output} if with_output else ending)
        if first.on_lock:
            self._lock_holders.discard((first.job, first.token))
        self._outputs.pop(first.run_id, None)
        self._stops.pop(first.run_id, None)
        node.free(1)

    async def _expand(self, call: Call) -> Outcome:
        """A fan-out's own part: list the items and store them. The state `running` then seals the list."""
        (claim,) = call.claims
        outcome = Outcome("succeeded", time.monotonic(), time.monotonic())
        recipe = self._recipes.listing(call.job)
        if recipe and not {"list", "redo"} & set(claim.details):
            (listed,) = self.supervisor.start(claim.lease or "", [(recipe, _facts(call))])
            if (outcome := await listed).state != "succeeded":
                return outcome
        try:
            stopped = partial(self._stops.get, claim.run_id)
            outcome.total = await fanout.store_items(self._node, call.job, claim, outcome.result, stopped)
            outcome.state = "running"
        except fanout.Interrupted as interruption:
            outcome.state, outcome.reason = interruption.args
        except UsageError as error:
            outcome.state, outcome.reason = "failed", str(error)
        outcome.ended = time.monotonic()
        return outcome

    def _on_output(self, run_id: str, output: Doc) -> None:
        if run_id in self.calls:
            self._outputs[run_id] = output
            self.signal.wake()


@lru_cache(maxsize=64)
def _slot_text(slot: datetime) -> str:
    return iso(slot.replace(microsecond=0))


def _facts(call: Call) -> Facts:
    claim = call.claims[0]
    details = claim.details
    facts: Facts = {
        "job": claim.job,
        "run_id": claim.run_id,
        "node": claim.node,
        "slot": _slot_text(claim.slot),
    }
    facts |= {"attempt": details["attempt"], "fence": claim.fence}
    if claim.task:
        facts |= {name: details[name] for name in ("payload", "item", "parent") if name in details}
        if "shards" in details:
            facts |= {"shard": details["position"], "shards": details["shards"]}
        if call.job.keys.batch > 1 and claim.kind == "message":
            facts["payload"] = f"[{','.join(one.details.get('payload', 'null') for one in call.claims)}]"
    return facts
