"""`cronce try`: one attempt at a job, under a supervisor as on a node, but with no lease."""

import socket
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial

from cronce.config.job import Config, Job
from cronce.payloads import encode_items
from cronce.runners.facts import Facts
from cronce.runners.link import Outcome, SupervisorLink
from cronce.runners.listing import list_items
from cronce.runners.recipes import Recipes, secret_sources
from cronce.runners.setting import Recipe
from cronce.text import counted, duration, iso

_NO_LEASE = "none"
_A_YEAR = 365 * 86400
_GOOD = {"succeeded", "skipped"}


class Trial:
    def __init__(self, supervisor: SupervisorLink) -> None:
        self._supervisor = supervisor
        self._count = 0

    async def run(self, recipe: Recipe, facts: Facts) -> Outcome:
        self._count += 1
        base = {"run_id": f"try-{self._count}.1", "node": socket.gethostname(), "attempt": 1, "fence": 0}
        (outcome,) = self._supervisor.start(_NO_LEASE, [(recipe, base | facts)])
        return await outcome


@asynccontextmanager
async def trial(jobs: Iterable[Job]) -> AsyncIterator[Trial]:
    supervisor = SupervisorLink(lambda _run_id, _output: None, on_complaint=partial(print, file=sys.stderr))
    supervisor.declare_secrets(secret_sources(jobs))
    # It has not hung if it waits for a pager to take the job's output.
    supervisor.set_deadline(_NO_LEASE, time.monotonic() + _A_YEAR, slack=_A_YEAR)
    try:
        yield Trial(supervisor)
    finally:
        await supervisor.close()


async def try_job(
    config: Config, job: Job, slot: datetime, payload: str | None, say: Callable[[str], None]
) -> bool:
    """A fan-out's items run one after another. True unless one fails."""
    recipes, echo = Recipes(config.python), {"echo": True}
    facts: Facts = {"job": job.name, "slot": iso(slot.replace(microsecond=0))}
    if job.zone != "UTC":
        facts["timezone"] = job.zone
    if job.keys.each_node:
        facts["item"] = encode_items([socket.gethostname()])[0]
    if payload is not None:
        facts["payload"] = f"[{payload}]" if job.keys.batch > 1 else payload

    def told(what: str, outcome: Outcome, *, has_result: bool = True) -> str:
        reason = f": {outcome.reason}" if outcome.reason else ""
        took = duration(outcome.ended - outcome.started)
        say(f"{what} {outcome.state.replace('_', ' ')} after {took}{reason}")
        if outcome.final:
            say("a node would make no further attempt")
        elif outcome.retry_after is not None:
            say(f"a node would wait at least {duration(outcome.retry_after)} before any further attempt")
        elif has_result and outcome.result is not None:
            say(f"result: {outcome.result}")
        return outcome.state

    async with trial(config.jobs.values()) as here:
        if (source := job.keys.for_each) is None:
            return told(job.name, await here.run(recipes.work(job) | echo, facts)) in _GOOD
        listed = None
        if listing := recipes.listing(job):
            outcome = await here.run(listing | echo, facts)
            if told("listing the items", outcome, has_result=False) != "succeeded":
                return outcome.state in _GOOD
            listed = outcome.result
        items, states = list_items(source, listed), Counter[str]()
        for position, item in enumerate(items):
            more: Facts = {"item": item} | (
                {"shard": position, "shards": source.shards} if source.shards else {}
            )
            states[told(f"item {item[:60]}", await here.run(recipes.work(job) | echo, facts | more))] += 1
        skipped = f", and {states['skipped']:,} skipped" if states["skipped"] else ""
        say(f"{job.name}: {states['succeeded']:,} of {counted(len(items), 'item')} succeeded{skipped}")
        return states.keys() <= _GOOD
