"""Ways to make a node's processes ill, and well again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

_SITE = """
import os, sys
for module in ("supervisor", "worker"):
    if f"cronce.runners.{module}" in sys.orig_argv:
        try:
            code = open(os.path.join(os.path.dirname(__file__), module)).read()
        except FileNotFoundError:
            continue
        exec(code)
"""


def supervisor_of(node) -> psutil.Process:
    (supervisor,) = psutil.Process(node.pid).children()
    return supervisor


@contextmanager
def limited(process: psutil.Process, resource: int, limit: int) -> Iterator[None]:
    before = process.rlimit(resource)
    process.rlimit(resource, (limit, before[1]))
    try:
        yield
    finally:
        process.rlimit(resource, before)


class Preludes:
    """Code that a supervisor or a worker runs before its own, if it is started with `env`."""

    def __init__(self, folder: Path, python_path: str = "") -> None:
        self._folder = folder / "preludes"
        self._folder.mkdir()
        (self._folder / "sitecustomize.py").write_text(_SITE)
        self.env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(self._folder), python_path]))}

    @contextmanager
    def given(self, module: str, code: str) -> Iterator[None]:
        (draft := self._folder / "draft").write_text(code)
        draft.replace(self._folder / module)
        try:
            yield
        finally:
            (self._folder / module).unlink()
