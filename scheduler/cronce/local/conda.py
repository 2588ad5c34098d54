"""Programs from conda-forge, fetched once into the user's cache."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from cronce.errors import CronceError
from cronce.local.child import Child
from cronce.runners.system import python_module


class FetchError(CronceError):
    """A package could not be fetched from conda-forge."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "cronce"


def fetch(spec: str, cache: Path | None = None) -> Path:
    """The folder of programs that a match spec such as `mongodb 8.0.*` installs."""
    prefix = (cache or cache_folder()) / re.sub(r"[^\w.]+", "-", spec).strip("-.")
    # Packages have their prefix written into them, so they cannot be installed elsewhere and renamed.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another process that is fetching {spec}", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {spec} from conda-forge into {prefix}, once", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                _install(spec, prefix, lock.fileno())
                complete.touch()
    except OSError as error:
        raise FetchError(f"Could not fetch {spec} into {prefix}: {error}") from None
    return prefix / "bin"


def _install(spec: str, prefix: Path, lock: int) -> None:
    # In a process of its own: the installer's threads cannot be interrupted, and its memory is not freed.
    installer = Child(
        python_module("cronce.local.installer", spec, prefix), stdout=subprocess.PIPE, pass_fds=[lock]
    )
    try:
        reason = installer.process.communicate()[0].decode(errors="replace").strip()
    finally:
        status = installer.kill()
    if status != 0:
        raise FetchError(f"Could not fetch {spec} from conda-forge: {reason or f'exit status {status}'}")
