"""Job code for the tests of the runners, well behaved and otherwise."""

import asyncio
import ctypes
import dataclasses
import json
import logging
import os
import resource
import subprocess
import sys
import time

_setups = 0
_leaked = []


def set_up():
    global _setups
    _setups += 1
    logging.basicConfig(format="%(message)s")


def tell(ctx, **arguments):
    told = {"ctx": dataclasses.asdict(ctx), "args": arguments, "setups": _setups, "pid": os.getpid()}
    told |= {"cwd": os.getcwd(), "env": dict(os.environ)}
    print(json.dumps(told, default=lambda moment: moment.isoformat()))


async def tell_async(ctx, **arguments):
    tell(ctx, **arguments)


def fail():
    raise ValueError("no such mailbox")


async def fail_async():
    fail()


def leave(code):
    sys.exit(code)


async def leave_async(code):
    leave(code)


def vanish():
    os._exit(7)


async def vanish_async():
    vanish()


def crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


async def crash_async():
    crash()


def nap():
    try:
        time.sleep(600)
    finally:
        print("cleaned up")


async def nap_async():
    try:
        await asyncio.sleep(600)
    finally:
        print("cleaned up")


def block():
    """In C and holding the GIL, so that no Python handler can run."""
    print("blocking")
    sum(range(10**13))


async def block_async():
    print("blocking")
    time.sleep(600)


def leak():
    _leaked.append(b"x" * 150 * 2**20)
    print(os.getpid())


async def leak_async():
    leak()


def spawn():
    print(subprocess.Popen(["sleep", "600"]).pid)


async def chatter(ctx):
    for _ in range(3):
        print(ctx.payload)
        logging.warning(ctx.payload)
        await asyncio.sleep(0.1)


async def flood_async():
    for _ in range(300):
        print("x" * 100_000, end="")
    print("\ud800 the end", end="")
