"""Inside a worker: finding the user's function, and telling how a call ended."""

import importlib
import inspect
import json
import re
import resource
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import reduce
from typing import Any, NamedTuple

from cronce.payloads import MAX_ITEMS, MAX_LIST_SIZE
from cronce.runners.facts import Facts, as_context

Ending = tuple[str | None, int | None, str | None]
"""The failure, if it is one, the exit code and the result."""


class Function(NamedTuple):
    target: str
    call: Callable[..., Any]
    wants_context: bool

    def invoke(self, arguments: dict[str, Any], facts: Facts) -> Any:
        if self.wants_context:
            return self.call(**arguments, ctx=as_context(facts))
        return self.call(**arguments)

    def result(self, value: object, lists_items: bool) -> str | None:
        if lists_items:
            return _listing(value)
        if value is not None:
            self.check_that_it_ran(value)
        return None

    def check_that_it_ran(self, value: Any) -> None:
        """By what it returned, since a decorator may have run a generator to its end."""
        if isinstance(value, AbstractContextManager | AbstractAsyncContextManager):
            value = getattr(value, "gen", None)
        unstarted = (
            inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CREATED
        ) or inspect.isasyncgen(value)
        # A function may well do its work and then return some other generator.
        if unstarted and (
            yields(inspect.unwrap(self.call)) or value.__name__ == re.split("[:.]", self.target)[-1]
        ):
            raise JobFailed(never_runs(self.target))


class JobFailed(Exception):
    """A failure that needs no traceback."""


def yields(function: object) -> bool:
    return any(
        inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def never_runs(target: str) -> str:
    return (
        f"{target} is a generator (it has `yield`), so calling it runs none of its body; "
        "remove the `yield`, or call a function that loops over it"
    )


def find(target: str) -> Function:
    module, _, name = target.partition(":")
    function: Any = reduce(getattr, name.split("."), importlib.import_module(module))
    if not callable(function):
        raise JobFailed(f"{target} is not a function")
    try:
        return Function(target, function, "ctx" in inspect.signature(function).parameters)
    except ValueError:  # Some built-in functions have no signature.
        return Function(target, function, False)


def ending(error: BaseException) -> tuple[str | None, int | None]:
    """The failure, if it is one, and the exit code. Prints the traceback."""
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            code = int(error.code or 0) if -256 < (error.code or 0) < 256 else 1
            return f"exit code {code}" if code else None, code
        return str(error.code) or "exit code 1", 1
    if isinstance(error, JobFailed):
        return str(error), None
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") in (__package__, "importlib", "asyncio"):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return "".join(traceback.format_exception_only(error)).strip(), None


def _listing(value: object) -> str:
    """A `for_each` function's result, as JSON."""
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise JobFailed(f"the for_each function returned {type(value).__name__}; return a list of items")
    # One by one, since a generator may never end.
    encode, items, size = json.JSONEncoder(allow_nan=False).encode, [], 0
    for item in value:
        items.append(encode(item))
        size += len(items[-1])
        if len(items) > MAX_ITEMS or size > MAX_LIST_SIZE:
            raise JobFailed(
                f"the for_each function gave over {MAX_ITEMS:,} items or {MAX_LIST_SIZE // 2**20} MiB; "
                "return fewer ids, and let each item fetch its data"
            )
    return f"[{','.join(items)}]"


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
