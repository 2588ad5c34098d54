"""Jobs that use memory. None takes over a gigabyte, should a limit fail."""

import mmap
import os
import subprocess
import sys
import time


def hold(megabytes=300, seconds=30):
    held = b"x" * (megabytes << 20)
    time.sleep(seconds)
    return len(held)


async def hold_async():
    hold()


def reserve():
    with mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE):
        time.sleep(0.3)


def share():
    held = b"x" * (60 << 20)
    for _ in range(4):
        if not os.fork():
            time.sleep(0.4)
            os._exit(0)
    for _ in range(20):
        subprocess.run("true")
    for _ in range(4):
        os.wait()
    return len(held)


def spawn():
    held, until = b"x" * (70 << 20), time.monotonic() + 1.5
    while time.monotonic() < until:
        subprocess.run("true")
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
    return len(held)


if __name__ == "__main__":
    hold(int(sys.argv[1]))
