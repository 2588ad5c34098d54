"""The no-op jobs. Each notes when its own code started, with one write, as Agenda's do."""

import os
import time
from functools import cache
from typing import Any

STARTS_VARIABLE = "BENCHMARK_STARTS"


@cache
def _file() -> int:
    return os.open(os.environ[STARTS_VARIABLE], os.O_WRONLY | os.O_APPEND)


def note(started: float, what: object, slot: float = 0) -> None:
    os.write(_file(), f"{what} {slot:.0f} {started:.6f}\n".encode())


async def scheduled(ctx: Any) -> None:
    note(time.time(), ctx.job, ctx.slot.timestamp())


async def keyed(ctx: Any) -> None:
    note(time.time(), ctx.key, ctx.slot.timestamp())


async def queued(ctx: Any) -> None:
    note(time.time(), ctx.payload)


def blocking(ctx: Any) -> None:
    note(time.time(), ctx.run_id)
    time.sleep(ctx.payload["seconds"])


async def shard(ctx: Any) -> None:
    note(time.time(), ctx.shard)


async def followed(ctx: Any) -> None:
    note(time.time(), f"after-{ctx.parent.payload}")


async def step(ctx: Any) -> str:
    """The root's run id is handed down as the result, and names the pipeline."""
    started = time.time()
    pipeline = ctx.parent.result if ctx.parent else ctx.run_id
    note(started, f"{ctx.job}/{pipeline}", ctx.slot.timestamp())
    return pipeline
