"""Calls that `cronce doctor` makes in a job's own setting, to learn whether the job could start."""

import inspect
import os
import shutil
from typing import Any

from cronce.runners import calls
from cronce.runners.raised import JobFailed
from cronce.runners.wrapping import not_a_manager


def check_function(target: str, arguments: dict[str, Any], lists_items: bool, wrap: str | None) -> list[str]:
    """Raises if it cannot run. Returns any doubts."""
    # Not entered, or it would report a call that never was.
    if wrap and calls.yields(calls.find(wrap).call):
        raise JobFailed(not_a_manager(wrap, "generator"))
    function = calls.find(target)
    if not lists_items and calls.yields(function.call):
        raise JobFailed(calls.never_runs(target))
    try:
        inspect.signature(function.call).bind(
            **arguments, **({"ctx": None} if function.wants_context else {})
        )
    except TypeError as error:
        raise JobFailed(f"{target} does not fit its `args`: {error}") from None
    except ValueError:  # Some built-in functions have no signature.
        pass
    if not lists_items and calls.yields(inspect.unwrap(function.call)):
        return [f"unless its decorator runs it, {calls.never_runs(target)}"]
    return []


def check_program(program: str, path: str | None, cwd: str | None) -> str | None:
    """What is wrong, if anything."""
    found = shutil.which(os.path.join(cwd or "", program) if "/" in program else program, path=path)
    return None if found else f"there is no program {program!r} to run; install it, or give its full path"
