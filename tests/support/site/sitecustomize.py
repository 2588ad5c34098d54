"""Loaded by every Python process that a test cluster starts. It does nothing unless asked."""

import os


def _detour_through_proxies(ports):
    import socket

    resolve = socket.getaddrinfo

    def getaddrinfo(host, port, *arguments, **options):
        if host == "127.0.0.1":
            port = ports.get(str(port), port)
        return resolve(host, port, *arguments, **options)

    socket.getaddrinfo = getaddrinfo


def _mend_sleep():
    """Under libfaketime with a true monotonic clock, `time.sleep` raises `OSError`."""
    import select
    import time

    def sleep(seconds):
        select.select([], [], [], seconds)

    time.sleep = sleep


if "TEST_PORT_MAP" in os.environ:
    import json

    _detour_through_proxies(json.loads(os.environ["TEST_PORT_MAP"]))
if "faketime" in os.environ.get("LD_PRELOAD", ""):
    _mend_sleep()
