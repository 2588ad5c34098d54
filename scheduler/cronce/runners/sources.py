"""Which of the jobs' source files a worker has read, so that the node can tell when one is edited."""

import inspect
import os
import sys

Stamps = dict[str, str]
"""By path, a value that changes when the file does."""

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = ("/site-packages/", "/dist-packages/")


def stamp(path: str) -> str:
    try:
        stat = os.stat(path)
    except OSError:
        return "missing"
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"


class Sources:
    """Libraries are left out: they are many, and half of an upgrade is worse than none."""

    def __init__(self) -> None:
        self._seen = set(sys.modules)
        self._own_packages: set[str] = set()
        self._untold: Stamps = {}

    def include(self, target: str) -> None:
        """A job's own package counts wherever it is installed."""
        self._own_packages.add(target.partition(":")[0].partition(".")[0])

    def note_imports(self) -> None:
        for name in set(sys.modules) - self._seen:
            self._seen.add(name)
            # Plain `getattr` would load a lazy module.
            path = inspect.getattr_static(sys.modules.get(name), "__file__", None)
            if isinstance(path, str) and self._is_the_job_s(name.partition(".")[0], path):
                self._untold[path] = stamp(path)

    def news(self) -> list[list[object]]:
        """Messages for the supervisor."""
        untold, self._untold = self._untold, {}
        return [["imported", untold]] if untold else []

    def _is_the_job_s(self, package: str, path: str) -> bool:
        if package == "cronce" or not os.path.isabs(path):
            return False
        if any(folder in path for folder in _INSTALLED):
            return package in self._own_packages
        return not path.startswith(_STANDARD_LIBRARY)
