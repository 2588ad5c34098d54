"""Imports Cronce once, and forks a `python -m MODULE …` for each request. See forked.py."""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
from contextlib import suppress

import cronce

_LONGEST_REQUEST = 1 << 20
_IMPORTED_ON_DEMAND = ("cron_descriptor", "croniter", "rich.console", "rich.table", "unittest.mock")


def import_cronce() -> None:
    gc.disable()
    for module in pkgutil.walk_packages(cronce.__path__, "cronce."):
        # Supervisors and workers start afresh.
        if not module.name.startswith(("cronce.__main__", "cronce.runners.")):
            importlib.import_module(module.name)
    for name in _IMPORTED_ON_DEMAND:
        importlib.import_module(name)
    # Or each child's first collection would copy all these pages.
    gc.freeze()
    gc.enable()


def serve(line: socket.socket) -> tuple[dict, list[int]]:
    """Returns only in a child. A child is reaped only when asked, so that its id stays safe to signal."""
    children: set[int] = set()
    with suppress(ConnectionError):
        while (received := socket.recv_fds(line, _LONGEST_REQUEST, 3))[0]:
            request, streams = json.loads(received[0]), received[1]
            if pid := request.get("reap"):
                children.remove(pid)
                line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            elif pid := os.fork():
                children.add(pid)
                for stream in streams:
                    os.close(stream)
                line.send(b"%d" % pid)
            else:
                return request, streams
    # The tests have ended, or were killed.
    for pid in children:
        os.kill(pid, signal.SIGKILL)
    os._exit(0)


def become(request: dict, streams: list[int]) -> None:
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    module, *sys.argv[1:] = request["args"]
    sys.path[0] = os.getcwd()
    if site := sys.modules.get("sitecustomize"):
        importlib.reload(site)
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    import_cronce()
    with socket.socket(fileno=int(sys.argv[1])) as line:
        request, streams = serve(line)
    become(request, streams)
