"""Files that hold jobs or a folder's defaults, and that the configuration does not read."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cronce.config.files import USUAL_FILES, is_for_its_folder, is_yaml
from cronce.config.problems import InvalidConfig, Place, Problem
from cronce.config.sources import Sources
from cronce.config.tree import Map, read_tree

# A configuration may lie at the top of a large repository.
_MOST_FOLDERS = 5000
_MOST_SHOWN = 5
_NOT_OURS = ("node_modules", "site-packages", "__pycache__")
_GLANCE = 2**20
_OUR_KEY = re.compile(
    rb"^(?:\xef\xbb\xbf)?[\"']?(?:jobs|defaults)[\"']? *:|^\{|^\xff\xfe|^\xfe\xff", re.MULTILINE
)
# Other programs have `jobs` too.
_TELLING_KEYS = frozenset({"command", "call", "http", "schedule", "every", "after"})


def stray_jobs(path: Path, sources: Sources) -> list[Problem]:
    """A warning for each folder."""
    root = path if path.is_dir() else path.parent
    tops = sorted(sources.folders)
    # A lone file under another name may lie anywhere, such as in /etc.
    if path.is_dir() or path.name in USUAL_FILES or "include" in sources.top:
        tops.insert(0, root)
    warnings = []
    for folder, files in islice(_folders(tops, root), _MOST_FOLDERS):
        unread = [file for file in files if os.path.realpath(file) not in sources.files]
        if found := {file.name: place for file in unread if (place := _place_of_jobs(file))}:
            names = ", ".join([*list(found)[:_MOST_SHOWN], *["..."] * (len(found) > _MOST_SHOWN)])
            entry = os.path.relpath(folder if len(unread) == len(files) else folder / next(iter(found)), root)
            message = f"the folder {folder} holds jobs that are not included, and so never run ({names})"
            warnings.append(Problem(next(iter(found.values())), f"{message}; add {entry!r} to `include`"))
        for file in filter(is_for_its_folder, unread):
            tree = _tree_of(file)
            if "defaults" in tree and any(each.is_relative_to(folder) for each in sources.folders):
                message = "`defaults` has no effect, since this file is not included with its folder's jobs"
                fix = f"add {os.path.relpath(file, root)!r} to `include`"
                warnings.append(Problem(tree.places["defaults"], f"{message}; {fix}"))
    return warnings


def _folders(tops: list[Path], root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each once, with its YAML files. Those beside the main file are likely to be alternatives to it."""
    seen: set[str] = set()
    for top in tops:
        for name, below, files in os.walk(top, followlinks=True):
            folder, real = Path(name), os.path.realpath(name)
            if real in seen:
                below.clear()
                continue
            seen.add(real)
            below[:] = sorted(each for each in below if not each.startswith(".") and each not in _NOT_OURS)
            if real != os.path.realpath(root):
                paths = (folder / file for file in sorted(files) if not file.startswith("."))
                yield folder, [path for path in paths if is_yaml(path)]


def _tree_of(file: Path) -> Map:
    """Empty if it is none of ours."""
    try:
        if not file.is_file():
            return Map()
        with file.open("rb") as opened:
            tree = read_tree(file, []) if _OUR_KEY.search(opened.read(_GLANCE)) else None
    except (OSError, InvalidConfig):
        return Map()
    return tree if isinstance(tree, Map) else Map()


def _place_of_jobs(file: Path) -> Place | None:
    tree = _tree_of(file)
    if not isinstance(jobs := tree.get("jobs"), Map):
        return None
    keys = (tree.get("defaults"), *jobs.values())
    is_ours = any(isinstance(each, Map) and _TELLING_KEYS.intersection(each) for each in keys)
    return tree.places["jobs"] if is_ours else None
