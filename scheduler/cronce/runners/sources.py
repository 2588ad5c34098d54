"""Which source files are the jobs' own, and how they looked when a worker read them."""

import os
from importlib.machinery import SourceFileLoader
from types import FrameType
from typing import Any

Stamps = dict[str, str]
"""By path, a value that changes when the file does."""

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_CRONCE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_own_files: set[str] = set()


def stamp(path: str) -> str:
    try:
        stat = os.stat(path)
    except OSError:
        return "missing"
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"


def is_own(code: Any) -> bool:
    return getattr(code, "co_filename", None) in _own_files


def on_own_behalf(frame: FrameType | None) -> bool:
    """Whether the jobs' code has asked for what happens in this frame, and not a library for its own ends."""
    while frame and not is_own(frame.f_code) and _is_go_between(frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None and is_own(frame.f_code)


def _is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def _is_go_between(path: str) -> bool:
    return path.startswith(_CRONCE) or (path.startswith(_STANDARD_LIBRARY) and not _is_installed(path))


class Sources:
    """Libraries are left out: they are many, and half of an upgrade is worse than none."""

    def __init__(self) -> None:
        self._own_packages: set[str] = set()
        self._untold: Stamps = {}
        path_stats = SourceFileLoader.path_stats

        def note(loader: SourceFileLoader, path: str) -> Any:
            # Asked just before the file is read, so an edit during a slow import is noticed too.
            if path not in _own_files and self._is_the_job_s(loader.name.partition(".")[0], path):
                _own_files.add(path)
                self._untold[path] = stamp(path)
            return path_stats(loader, path)

        SourceFileLoader.path_stats = note  # type: ignore[method-assign, assignment]

    def include(self, target: str) -> None:
        """A job's own package counts wherever it is installed."""
        self._own_packages.add(target.partition(":")[0].partition(".")[0])

    def news(self) -> list[list[object]]:
        """Messages for the supervisor."""
        untold, self._untold = self._untold, {}
        return [["imported", untold]] if untold else []

    def _is_the_job_s(self, package: str, path: str) -> bool:
        if _is_go_between(path) or not os.path.isabs(path):
            return False
        return package in self._own_packages or not _is_installed(path)
