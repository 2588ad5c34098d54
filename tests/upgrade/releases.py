"""The releases that must keep working, and installing one from the git history."""

import fcntl
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.cluster import ROOT

FOLDER = ROOT / "tests" / "data" / "releases"


@dataclass(frozen=True)
class Release:
    name: str

    def __str__(self) -> str:
        return f"release-{self.name}"

    @property
    def folder(self) -> Path:
        return FOLDER / self.name

    @property
    def commit(self) -> str:
        return (self.folder / "commit").read_text().strip()

    def install(self) -> str:
        """Its Python: an environment of its own with the dependencies that it pinned, made once.

        Supervisors and workers are started with their node's Python, so they cannot find today's code.
        """
        environment = Path(sys.prefix, "releases", self.commit)
        python, complete = str(environment / "bin" / "python"), environment / ".complete"
        environment.parent.mkdir(exist_ok=True)
        with environment.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(environment, ignore_errors=True)
                with tempfile.TemporaryDirectory(prefix="cronce-release-") as source:
                    subprocess.run(["tar", "-x"], input=self._archive(), cwd=source, check=True)
                    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
                    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
                    subprocess.run([*pip, "--constraint", "constraints.txt", "."], cwd=source, check=True)
                complete.touch()
        return python

    def command(self) -> list[str]:
        """For `Cluster.start`."""
        return [self.install(), "-m", "cronce"]

    def _archive(self) -> bytes:
        git = subprocess.run(["git", "archive", self.commit], cwd=ROOT, capture_output=True)
        assert git.returncode == 0, (
            f"{self} comes from the git history; in a shallow clone, run `git fetch --unshallow`\n"
            + git.stderr.decode()
        )
        return git.stdout


RELEASES = [Release(commit.parent.name) for commit in sorted(FOLDER.glob("*/commit"))]
