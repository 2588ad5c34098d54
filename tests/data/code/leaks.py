"""Jobs that let a secret out."""

import json
import logging
import os
import sys
import time

import cronce


def secret():
    return os.environ["PASSWORD"]


def prints():
    for character in secret():
        os.write(1, character.encode())
        time.sleep(0.002)
    logging.warning("%r", {"password": secret()})
    return {"url": f"postgresql://shop:{secret()}@db", "nested": json.dumps([secret()])}


async def prints_async():
    print(*secret(), sep="")
    sys.stderr.buffer.write(secret().encode())
    raise ConnectionError(f"cannot log in with {secret()}")


def fails_at_the_cut():
    raise cronce.Fail("x" * 490 + secret())


def skips():
    raise cronce.Skip(secret())


def lists():
    return [{"token": secret()}]
