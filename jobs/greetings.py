"""The smallest Python job."""

from cronce import Context


def greet(ctx: Context, greeting: str) -> None:
    print(f"{greeting} from {ctx.node}, for the slot at {ctx.slot:%H:%M:%S}")
