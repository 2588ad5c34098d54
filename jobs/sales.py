"""A pipeline: each step returns a result, and the next finds it in `ctx.parents`.

A result holds up to 64 KiB. Real steps keep their rows in a database or a bucket, and return where.
"""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any

from cronce import Context

Result = dict[str, Any]


def begin(ctx: Context) -> str:
    """The day comes from the slot and not from the clock, so a backfill or a retry gets the right one."""
    return f"{ctx.slot - timedelta(days=1):%Y-%m-%d}"


def extract_orders(ctx: Context) -> Result:
    orders = {"north": [120, 80], "south": [45], "west": [300, 15, 60]}  # In place of a query.
    return {"day": ctx.parents["sales"].result, "orders": orders}


def extract_refunds(ctx: Context) -> Result:
    return {"day": ctx.parents["sales"].result, "refunds": {"north": 20, "west": 75}}


def add_up(ctx: Context) -> Result:
    orders = ctx.parents["sales-orders"].result["orders"]
    return {"region": ctx.item, "total": sum(orders[ctx.item])}


def merge(ctx: Context) -> Result:
    totals = ctx.parents["sales-regions"].result  # A fan-out's is the list of its items' results.
    extract = ctx.parents["sales-refunds"].result
    net = {each["region"]: each["total"] - extract["refunds"].get(each["region"], 0) for each in totals}
    return {"day": extract["day"], "net": net}


def load(ctx: Context, folder: str) -> str:
    """To see it fail, put a file named `offline` in the folder."""
    merged = ctx.parents["sales-merge"].result
    draft = _draft(ctx, folder)
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(json.dumps(merged["net"]))
    if Path(folder, "offline").exists():
        raise ConnectionError("the warehouse is offline")
    return str(draft.replace(Path(folder, f"{merged['day']}.json")))


def clean_up(ctx: Context, folder: str) -> None:
    """It leaves alone what a retry of the failed step needs."""
    _draft(ctx, folder).unlink(missing_ok=True)
    failed = [job for job, parent in ctx.parents.items() if parent.state in ("failed", "timed_out", "lost")]
    print(f"cleaned up after {', '.join(failed)}")


def _draft(ctx: Context, folder: str) -> Path:
    return Path(folder, f"{ctx.slot:%Y%m%dT%H%M%S}.draft")  # All the steps have the same slot.
