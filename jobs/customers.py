"""A fan-out: list the customers, process each on whichever node is free, then sum up once."""

import asyncio

from cronce import Context


def list_ids() -> list[int]:
    """Yours would ask a database. Return ids rather than rows: the list is stored in MongoDB."""
    return list(range(1, 501))


async def update_statement(ctx: Context) -> None:
    await asyncio.sleep(0.2)  # In place of the real work.
    print(f"customer {ctx.item}: statement up to {ctx.slot:%Y-%m-%d %H:%M}")


def summarize(ctx: Context) -> None:
    parent = ctx.parent
    if parent is None:
        print("Nothing to sum up; run `cronce trigger customer-statements`.")
    elif not parent.counts:
        print(f"The customers could not be listed; see `cronce logs {parent.run_id}`.")
    else:
        print(f"{parent.counts['succeeded']} of {parent.counts['total']} statements are up to date.")
        if parent.failed_items:
            print(f"Failed: {parent.failed_items}. Redo them with `cronce retry {parent.run_id}`.")
