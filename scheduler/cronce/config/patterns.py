"""What an entry of `include` finds on the disk."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cronce.config import limits
from cronce.config.files import is_yaml, stamps

_WILD = re.compile(r"[*?[]")
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class TooWide(Exception):
    """The pattern leads through more folders than a node can look at for each reload."""


class Unreadable(Exception):
    """A folder that may hold matches. `glob` and `os.walk` would take it for empty, and drop its jobs."""

    def __init__(self, folder: Path, why: str | None) -> None:
        super().__init__(f"the folder {folder} cannot be read ({why})")


class Pattern(NamedTuple):
    folder: Path
    text: str

    def matches(self) -> list[Path]:
        """In the order of their names. Wildcards find only YAML files, and no name that starts with a dot."""
        # A file may have a wildcard in its name.
        is_named = os.path.lexists(named := self.folder / self.text) and "*" not in self.text
        files: set[Path] = set()
        for path in [named] if is_named else self._paths():
            if _is_folder(path):
                names = (each.name for each in _listed(path) if not each.name.startswith("."))
                inside = (path / name for name in names)
                files.update(file for file in inside if is_yaml(file) and not _is_folder(file))
            elif is_named or is_yaml(path):
                files.add(path)
        return sorted(files)

    def fingerprint(self) -> object:
        """A value that changes when a file that it finds does, comes or goes."""
        try:
            return stamps(self.matches())
        except Unreadable as error:
            return str(error)
        except (OSError, TooWide):
            return None

    def _paths(self) -> list[Path]:
        paths = [self.folder]
        for part in Path(self.text).parts:
            found: dict[Path, None] = {}
            for path in (each for folder in paths for each in _step(folder, part)):
                found[path] = None
                if len(found) > limits.MAX_SEARCHED:
                    raise TooWide
            paths = list(found)
        return list(filter(_is_folder, paths)) if self.text.endswith("/") else paths


Watched = dict[Pattern, object]
"""The patterns that a configuration includes, each with its fingerprint from just before it was read."""


def _folders_in(top: Path) -> Iterator[Path]:
    """Itself too. Unlike `glob`, it enters each once, and so ends where links form a loop."""
    ahead = [(top, os.path.realpath(top))]
    seen = {ahead[0][1]}
    while ahead:
        folder, real_folder = ahead.pop()
        yield folder
        below = []
        for entry in _listed(folder):
            if entry.name.startswith("."):
                continue
            if entry.is_symlink() and _is_folder(folder / entry.name):
                real = os.path.realpath(entry)
            elif entry.is_dir(follow_symlinks=False):
                real = f"{real_folder.rstrip('/')}/{entry.name}"
            else:
                continue
            if real not in seen:
                seen.add(real)
                below.append((folder / entry.name, real))
        ahead += reversed(below)


def _step(folder: Path, part: str) -> Iterator[Path]:
    if part == "**":
        yield from _folders_in(folder) if _is_folder(folder) else ()
    elif _WILD.search(part):
        for entry in _listed(folder):
            if fnmatchcase(entry.name, part) and (part.startswith(".") or not entry.name.startswith(".")):
                yield folder / entry.name
    elif _is_in(folder, part):
        yield folder / part


def _listed(folder: Path) -> list[os.DirEntry[str]]:
    with _looking_into(folder), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []


def _is_in(folder: Path, name: str) -> bool:
    with _looking_into(folder):
        return bool(os.lstat(folder / name))
    return False


def _is_folder(path: Path) -> bool:
    try:
        return stat.S_ISDIR(os.stat(path).st_mode)
    except OSError as error:
        if error.errno in _NOT_THERE:
            return False
        # What is closed is on the way to it, or to where it links.
        hidden = Path(os.path.realpath(path)) if os.path.islink(path) else path
        raise Unreadable(next(filter(os.path.exists, hidden.parents), hidden), error.strerror) from None


@contextmanager
def _looking_into(folder: Path) -> Iterator[None]:
    """Ends the block quietly if what it looks for is not there."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise Unreadable(folder, error.strerror) from None
