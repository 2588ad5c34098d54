"""A Python worker process. It runs one call at a time, unless it is started as a shared one."""

import faulthandler
import inspect
import json
import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from cronce.runners import calls
from cronce.runners.facts import VARIABLES, Facts, as_variables
from cronce.runners.system import adopt_orphans


def main() -> None:
    options = json.load(sys.stdin)
    sock = socket.socket(fileno=options["socket"])
    sock.set_inheritable(False)
    sys.path[:0] = options["path"]
    faulthandler.enable()
    if "tickets" in options:
        from cronce.runners.async_worker import serve

        return serve(sock, options)
    adopt_orphans()
    pid = os.getpid()
    for line in sock.makefile("rb"):
        for kind, *arguments in json.loads(line):
            reply = (_inspect if kind == "inspect" else partial(_call, sock))(options["setup"], *arguments)
            for stream in (sys.stdout, sys.stderr):
                with suppress(ValueError, OSError, AttributeError):
                    stream.flush()
            if os.getpid() != pid:
                os._exit(0)  # The job forked, and its child came back here.
            sock.sendall(json.dumps([reply]).encode() + b"\n")


def _inspect(setup: str | None, targets: list[str]) -> list[Any]:
    """Which targets are coroutines. One that cannot be imported is left for its run to report."""
    found = {}
    for target in targets:
        with suppress(BaseException):
            calls.set_up(setup)
            found[target] = inspect.iscoroutinefunction(calls.find(target).call)
    return ["inspected", found]


def _call(
    sock: socket.socket,
    setup: str | None,
    target: str,
    arguments: dict[str, Any],
    facts: Facts,
    capture: bool,
) -> list[Any]:
    for name in VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(as_variables(facts))
    folder = os.getcwd()
    failure = code = result = None
    # As an exception, so that the job's `finally` blocks run.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        calls.set_up(setup)
        function = calls.find(target)
        sock.sendall(b'[["began"]]\n')
        value = function.invoke(arguments, facts)
        if inspect.iscoroutine(value):
            import asyncio

            value = asyncio.run(value)
        result = calls.listing(value) if capture else None
    except BaseException as error:
        failure, code = calls.ending(error)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.chdir(folder)
    return ["ended", facts["run_id"], failure, code, result, calls.peak_memory(), _has_children()]


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    main()
