"""`command` jobs."""

import tempfile
from contextlib import ExitStack
from typing import IO

from cronce.config.variables import fill, unset_message
from cronce.runners.facts import as_variables
from cronce.runners.process import Group
from cronce.runners.run import Run
from cronce.runners.setting import LaunchError, resolve
from cronce.runners.system import describe_exit

_MOST_CAPTURED = 64 * 2**20


def start_command(run: Run, inherited: dict[str, str]) -> None:
    setting = resolve(run.recipe, inherited)
    setting.env.update(as_variables(run.facts))
    command = run.recipe["command"]
    if isinstance(command, str):
        argv = [run.recipe["shell"], "-c", command]
    else:
        argv = [fill(part, setting.env, _refuse_unset) for part in command]
    captured = tempfile.TemporaryFile() if run.recipe.get("capture") else None  # noqa: SIM115

    def ended(code: int) -> None:
        failure, result = describe_exit(code) if code else None, None
        if captured:
            try:
                result = _read_back(captured)
            except ValueError as error:
                failure = failure or str(error)
        run.end(failure, code, result)

    with ExitStack() as stack:
        stdin = None
        if text := run.facts.get("payload", run.recipe.get("stdin")):
            # A file rather than a pipe: the job may read it late, or never.
            stdin = stack.enter_context(tempfile.TemporaryFile())
            stdin.write(text.encode())
            stdin.seek(0)
        run.begin()
        run.interrupt = Group(argv, setting, run.write, ended, stdin=stdin, stdout=captured).stop


def _refuse_unset(name: str) -> None:
    raise LaunchError(unset_message(name))


def _read_back(file: IO[bytes]) -> str:
    with file:
        file.seek(0)
        data = file.read(_MOST_CAPTURED + 1)
    if len(data) > _MOST_CAPTURED:
        raise ValueError("the list of items is over 64 MiB; print ids, and let each item fetch its data")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} of the list of items is not UTF-8") from None
