"""Job functions for the tests of tasks, whose behaviour depends on what they are given."""

import asyncio
from pathlib import Path

from tests.support.ledger import write


def obedient(cluster, **keys):
    """A job that does what its payload or item says. See `obey`."""
    return {"call": f"{__name__}:obey", "args": {"ledger": str(cluster.ledger.path)}, **keys}


async def obey(ctx, ledger):
    """Given a dict: last `seconds`, wait for the file `until`, then fail in the first `fail` attempts
    or while the file `broken` exists. `{attempt}` in a file's name is filled in.
    """
    given = ctx.payload if ctx.item is None else ctx.item
    orders = [one for one in (given if isinstance(given, list) else [given]) if isinstance(one, dict)]
    write(ledger, "start", ctx)
    for order in orders:
        await asyncio.sleep(order.get("seconds", 0))
        while "until" in order and not Path(order["until"].format(attempt=ctx.attempt)).exists():
            await asyncio.sleep(0.02)
    write(ledger, "end", ctx)
    for order in orders:
        if ctx.attempt <= order.get("fail", 0) or ("broken" in order and Path(order["broken"]).exists()):
            raise RuntimeError("failing as asked")


def from_payload(ctx):
    return ctx.payload


def most_at_once(spans):
    return max(sum(other.time <= span.time <= other.last_alive for other in spans) for span in spans)


def unfinished(cluster):
    return cluster.db.tasks.count_documents({"state": {"$nin": ["done", "set_aside"]}})
