"""Job code that returns and raises what its payload says."""

import asyncio
import collections
import copy
import dataclasses
import enum
import json
import os
import pickle
import sys
from datetime import timedelta

import cronce


def _touched(*_):
    print("touched")
    raise RuntimeError("touched")


class Lazy:
    __getattribute__ = __iter__ = __len__ = __bool__ = __repr__ = __eq__ = __enter__ = __exit__ = _touched


class Touchy(dict):
    items = keys = __iter__ = __len__ = __getitem__ = _touched


class Level(enum.IntEnum):
    HIGH = 3


class Colour(enum.StrEnum):
    RED = "red"


class Throttled(cronce.Retry):
    def __init__(self):
        super().__init__(after=timedelta(minutes=1))


class Careless(cronce.Retry):
    after = float("nan")

    def __init__(self):
        pass

    __str__ = None


def nested(depth, width=1):
    value = []
    for _ in range(depth - 1):
        value = [value] * width
    return value


def circle():
    value = {}
    value["self"] = value
    return value


def rows():
    yield _touched()


def throw(error):
    raise error


def handling(error, explicit=False):
    try:
        raise ConnectionError("the line is dead")
    except ConnectionError as cause:
        if explicit:
            raise error from cause
        raise error  # noqa: B904


Row = collections.namedtuple("Row", "id name")


def do(ctx):
    return eval(ctx.payload)


async def do_async(ctx):
    return do(ctx)


async def in_a_group(ctx):
    async def one(text):
        return eval(text)

    async with asyncio.TaskGroup() as group:
        for text in ctx.payload:
            group.create_task(one(text))


def skip_when_stopped():
    try:
        print("waiting")
        asyncio.run(asyncio.sleep(600))
    except SystemExit:
        raise cronce.Skip("too late") from None


async def skip_when_stopped_async():
    try:
        print("waiting")
        await asyncio.sleep(600)
    except asyncio.CancelledError:
        raise cronce.Skip("too late") from None


def describe(ctx):
    """With what a program for release 1 may do to a context."""
    assert pickle.loads(pickle.dumps(ctx)) == copy.deepcopy(ctx) == dataclasses.replace(ctx) == ctx
    parents = dataclasses.asdict(ctx)["parents"]
    return {
        "local_slot": ctx.local_slot.isoformat(),
        "key": ctx.key,
        "first": ctx.parent and ctx.parent["job"],
        "results": {job: len(json.dumps(each["result"])) for job, each in parents.items()},
        "variables": sorted(name for name in os.environ if name.startswith("CRONCE_")),
        "date": os.environ.get("CRONCE_LOCAL_DATE"),
        "has_zones": "zoneinfo" in sys.modules,
        "pid": os.getpid(),
    }


async def describe_async(ctx):
    return describe(ctx)
