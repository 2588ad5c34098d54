"""A queue: one job produces messages, and every node helps to handle them."""

from cronce import Client, Context

STEPS = ("paid", "packed", "shipped")


def place(ctx: Context) -> None:
    """Stands in for a shop. Any Python program can enqueue like this."""
    order = f"{ctx.slot:%Y%m%d-%H%M%S}"
    with Client() as client:
        for step in STEPS:
            # The group keeps one order's steps in order. The key makes it safe to send one twice.
            client.enqueue("track-order", {"order": order, "step": step}, group=order, key=f"{order}/{step}")
    print(f"placed order {order}")


def track(ctx: Context) -> None:
    print(f"order {ctx.payload['order']} is {ctx.payload['step']}")
