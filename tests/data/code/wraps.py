"""Values of `python.wrap`, and calls to put inside them."""

import asyncio
import atexit
import subprocess
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from pathlib import Path

import cronce

JOB = ContextVar("job")


@contextmanager
def plain(ctx):
    token = JOB.set(ctx.job)
    try:
        yield
    except BaseException as error:
        print("saw", type(error).__name__)
    finally:
        JOB.reset(token)
        print("left")


@asynccontextmanager
async def awaited(context):
    await asyncio.sleep(0)
    with plain(context):
        yield


def undecorated(ctx):
    yield


def reads():
    print(JOB.get(), asyncio.run(asyncio.sleep(0, "ran")))


async def reads_async():
    await asyncio.sleep(0.05)
    print(JOB.get(), "ran")


def lists():
    yield JOB.get()


def works():
    pass


async def works_async():
    pass


def skips():
    raise cronce.Skip


def raises():
    password = "".join(reversed("2retnuh"))
    raise ValueError(len(password))


async def raises_async():
    raises()


def flushes_slowly(seconds, leaves_a_process=False):
    atexit.register(lambda: (time.sleep(seconds), Path("flushed").touch()))
    if leaves_a_process:
        subprocess.Popen(["sleep", "600"])


def leaves_a_thread():
    threading.Thread(target=time.sleep, args=(60,)).start()


async def waits():
    try:
        await asyncio.sleep(60)
    finally:
        print("cleaned up")
