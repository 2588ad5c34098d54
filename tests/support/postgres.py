"""A real PostgreSQL from conda-forge."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from cronce.local.child import Child
from cronce.local.conda import fetch
from cronce.local.ports import LOOPBACK, free_port
from tests.support.waiting import wait_for


def fetch_postgres() -> Path:
    # PostgreSQL refuses to run as root, and no other user can read root's home.
    return fetch("postgresql 17.*", Path("/var/cache/cronce") if os.geteuid() == 0 else None)


@contextmanager
def postgres(*, durable: bool = False) -> Iterator[str]:
    """The URL of an empty database."""
    programs = fetch_postgres()
    with tempfile.TemporaryDirectory(prefix="cronce-postgres-") as folder:
        options = {"cwd": folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        subprocess.run(
            [programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"],
            check=True,
            stdout=subprocess.DEVNULL,
            **options,
        )
        flushing = [] if durable else ["-F"]
        log, port = Path(folder, "log"), free_port()
        with log.open("wb") as output:
            server = Child(
                [programs / "postgres", "-D", "data", "-h", LOOPBACK, "-p", port, "-k", "", *flushing],
                stdout=output,
                stderr=subprocess.STDOUT,
                **options,
            )
        url = f"postgresql://postgres@{LOOPBACK}:{port}/postgres"
        try:
            wait_for(lambda: "ready to accept" in log.read_text() or server.poll() is not None, 60)
            assert server.poll() is None, log.read_text()
            psycopg.connect(url).close()
            yield url
        finally:
            server.stop(10, signal.SIGQUIT)
