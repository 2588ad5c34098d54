"""How other commands find the `cronce dev` of the working folder. Every command imports this: keep it light.

`dev` holds a lock on its state file. The kernel drops that however `dev` ends, so no stale file misleads.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from cronce.errors import CronceError

FOLDER = Path(".cronce")
_STATE = FOLDER / "dev.json"


def dev_uri() -> str | None:
    """The URI of the live dev cluster, if there is one."""
    try:
        with _STATE.open() as file:
            return None if _try_lock(file, fcntl.LOCK_SH) else _read(file).get("uri")
    except OSError:
        return None


@contextmanager
def claim_folder() -> Iterator[TextIO]:
    """Become the one `dev` of this folder, and get the state file to `publish` in."""
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / ".gitignore").write_text("*\n")
    with _STATE.open("a+") as file:
        # Each `dev_uri` holds the lock for an instant.
        deadline = time.monotonic() + 0.5
        while not _try_lock(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                process = f" (process {pid})" if (pid := _read(file).get("pid")) else ""
                raise CronceError(
                    f"`cronce dev` is already running in {Path.cwd()}{process}. "
                    "Other commands here use that cluster; stop it to start another."
                )
            time.sleep(0.02)
        publish(file)
        yield file


def publish(file: TextIO, **facts: str) -> None:
    file.truncate(0)
    file.write(json.dumps({"pid": os.getpid(), **facts}))
    file.flush()


def _try_lock(file: TextIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _read(file: TextIO) -> dict[str, Any]:
    file.seek(0)
    try:
        return dict(json.load(file))
    except (ValueError, TypeError):
        return {}
