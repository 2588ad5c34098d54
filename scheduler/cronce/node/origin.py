"""Where a node's configuration and code come from, also when a link leads to them that a deploy swaps."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cronce.config.files import fingerprint
from cronce.config.job import Config
from cronce.config.load import load_config
from cronce.config.patterns import Pattern, Watched


@dataclass(frozen=True)
class Sighting:
    """Differs from an earlier one when the configuration is to be read again."""

    folder: Path
    """The working folder, with its links followed."""
    files: object
    included: Watched

    def with_included(self, included: Watched) -> "Sighting":
        """Only reading the files tells what they include."""
        return replace(self, included=dict(included))


@dataclass(frozen=True)
class Origin:
    folder: Path
    """The working folder by the name that it was entered under, such as /srv/app/current."""
    config: Path

    @classmethod
    def here(cls, config: Path) -> "Origin":
        """The kernel knows only where a link led, so its name must come from `PWD` or `--config`."""
        real = Path.cwd()
        for name in (Path(os.environ.get("PWD", "")), config, *config.parents):
            with suppress(OSError):
                if name.is_absolute() and name != real and name.samefile("."):
                    return cls(name, config)
        return cls(real, config)

    def sight(self, patterns: Iterable[Pattern] = ()) -> Sighting:
        folder = Path(os.path.realpath(self.folder))
        included = {pattern: pattern.fingerprint() for pattern in patterns}
        return Sighting(folder, fingerprint(folder / self.config), included)


@dataclass
class Loaded:
    """A configuration, and how its origin looked just before it was read."""

    origin: Origin
    sighting: Sighting
    config: Config | None

    @classmethod
    def read(cls, path: Path) -> "Loaded":
        origin = Origin.here(path)
        included: Watched = {}
        seen = origin.sight()
        config = load_config(path, watched=included)
        return cls(origin, seen.with_included(included), config)
