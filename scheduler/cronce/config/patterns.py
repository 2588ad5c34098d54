"""What an entry of `include` finds on the disk."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cronce.config import limits
from cronce.config.files import is_yaml, stamps, yaml_files

_WILD = re.compile(r"[*?[]")


class TooWide(Exception):
    """The pattern leads through more folders than a node can look at for each reload."""


class Match(NamedTuple):
    file: Path
    by_folder: bool
    """The pattern named its folder."""


class Pattern(NamedTuple):
    folder: Path
    text: str

    def matches(self) -> list[Match]:
        """In the order of their names. Wildcards find only YAML files, and no name that starts with a dot."""
        # A file may have a wildcard in its name.
        if os.path.lexists(named := self.folder / self.text) and "*" not in self.text:
            found = [named]
        else:
            found = [path for path in self._paths() if is_yaml(path) or os.path.isdir(path)]
        files = dict.fromkeys(found, False)
        for folder in filter(os.path.isdir, found):
            files.pop(folder, None)
            files |= dict.fromkeys(yaml_files(folder), True)
        return [Match(*each) for each in sorted(files.items())]

    def fingerprint(self) -> object:
        """A value that changes when a file that it finds does, comes or goes."""
        try:
            return stamps([match.file for match in self.matches()])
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
        return list(filter(os.path.isdir, paths)) if self.text.endswith("/") else paths


Watched = dict[Pattern, object]
"""The patterns that a configuration includes, each with its fingerprint from just before it was read."""


def folders_in(top: Path) -> Iterator[Path]:
    """Itself too. Unlike `glob`, it enters each once, and so ends where links form a loop."""
    seen = {os.path.realpath(top)}
    for folder, below, _ in os.walk(top, followlinks=True):
        yield Path(folder)
        names, below[:] = sorted(name for name in below if not name.startswith(".")), []
        for name in names:
            if (real := os.path.realpath(Path(folder, name))) not in seen:
                seen.add(real)
                below.append(name)


def _step(folder: Path, part: str) -> Iterator[Path]:
    if part == "**":
        yield from folders_in(folder)
    elif _WILD.search(part):
        yield from (folder / name for name in glob.iglob(part, root_dir=folder))
    elif os.path.lexists(folder / part):
        yield folder / part
