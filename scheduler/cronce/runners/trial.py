"""`cronce try`: one attempt at a job, under a supervisor as on a node, but with no lease."""

import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial

from cronce.config.job import Config, Job
from cronce.runners.facts import Facts
from cronce.runners.link import Outcome, SupervisorLink
from cronce.runners.listing import list_items
from cronce.runners.recipes import Recipes
from cronce.runners.setting import Recipe
from cronce.text import counted, duration, iso

_NO_LEASE = "none"
_A_YEAR = 365 * 86400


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
async def trial() -> AsyncIterator[Trial]:
    supervisor = SupervisorLink(lambda _run_id, _output: None, on_complaint=partial(print, file=sys.stderr))
    # It has not hung if it waits for a pager to take the job's output.
    supervisor.set_deadline(_NO_LEASE, time.monotonic() + _A_YEAR, slack=_A_YEAR)
    try:
        yield Trial(supervisor)
    finally:
        await supervisor.close()


async def try_job(
    config: Config, job: Job, slot: datetime, payload: str | None, say: Callable[[str], None]
) -> bool:
    """A fan-out's items run one after another. True if all succeed."""
    recipes, echo = Recipes(config.python), {"echo": True}
    facts: Facts = {"job": job.name, "slot": iso(slot.replace(microsecond=0))}
    if payload is not None:
        facts["payload"] = f"[{payload}]" if job.keys.batch > 1 else payload

    def told(what: str, outcome: Outcome) -> bool:
        reason = f": {outcome.reason}" if outcome.reason else ""
        took = duration(outcome.ended - outcome.started)
        say(f"{what} {outcome.state.replace('_', ' ')} after {took}{reason}")
        return outcome.state == "succeeded"

    async with trial() as here:
        if (source := job.keys.for_each) is None:
            return told(job.name, await here.run(recipes.work(job) | echo, facts))
        listed = None
        if listing := recipes.listing(job):
            if not told("listing the items", outcome := await here.run(listing | echo, facts)):
                return False
            listed = outcome.result
        items, failed = list_items(source, listed), 0
        for position, item in enumerate(items):
            more: Facts = {"item": item} | (
                {"shard": position, "shards": source.shards} if source.shards else {}
            )
            failed += not told(f"item {item[:60]}", await here.run(recipes.work(job) | echo, facts | more))
        say(f"{job.name}: {len(items) - failed:,} of {counted(len(items), 'item')} succeeded")
        return not failed
