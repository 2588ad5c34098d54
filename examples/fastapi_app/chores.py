"""The jobs. They run in worker processes of their own, which need not import the web application."""

import cronce


def note_slot(ctx: cronce.Context) -> None:
    with open("slots.log", "a") as log:
        log.write(f"{ctx.slot.isoformat()} {ctx.node}\n")


def welcome(ctx: cronce.Context) -> None:
    print(f"Welcome, {ctx.payload['address']}")


def report(ctx: cronce.Context) -> None:
    print(f"The report of {ctx.local_slot:%A} for customer {ctx.payload['id']}")
