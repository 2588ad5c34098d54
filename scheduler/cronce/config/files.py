"""Where the configuration is."""

import os
from pathlib import Path

from cronce.errors import ConfigError

USUAL_FILES = ("cronce.yaml", "cronce.yml")
_DEFAULTS = (*USUAL_FILES, "config")


def find_config(given: str | os.PathLike[str] | None = None) -> Path | None:
    """The path given, else `CRONCE_CONFIG`, else the first default that holds YAML."""
    if given := given or os.environ.get("CRONCE_CONFIG"):
        return Path(given)
    return next((path for name in _DEFAULTS if yaml_files(path := Path(name))), None)


def require_config(given: str | os.PathLike[str] | None = None) -> Path:
    path = find_config(given)
    if path is None:
        raise ConfigError("no cronce.yaml or config/ here; run `cronce init`, or name one with --config")
    return path


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def is_for_its_folder(file: Path) -> bool:
    """Only by its name, so that no edit of a team's file hands its `defaults` to the files beside it."""
    return file.name.lower().endswith(("defaults.yaml", "defaults.yml"))


def yaml_files(path: Path) -> list[Path]:
    if path.is_dir():
        # Dot files are editors' and Kubernetes' own.
        return sorted(file for file in path.glob("[!.]*") if is_yaml(file) and not file.is_dir())
    return [path] if path.exists() else []


def fingerprint(path: Path) -> object:
    """A value that changes when a file does, also by a rename or a swapped link."""
    try:
        return stamps(yaml_files(path))
    except OSError:
        return None


def stamps(files: list[Path]) -> object:
    stats = [(file, file.stat()) for file in files]
    return [(file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats]
