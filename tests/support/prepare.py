"""Get the programs that the tests need besides Python packages: `python -m tests.support.prepare`."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from cronce.errors import CronceError
from cronce.local.conda import fetch
from cronce.local.mongod import fetch_mongod, find_mongod
from tests.support.clocks import find_libfaketime
from tests.support.postgres import fetch_postgres
from tests.support.servers import OLDEST_VERSION

# Chromium without its own user interface, which costs more to start than most pages do to test.
_HEADLESS = "chromium-headless-shell"


def find_chromium() -> str | None:
    names = (_HEADLESS, "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
    return next(filter(None, map(shutil.which, names)), None)


def fetch_compose() -> Path:
    return fetch("docker-compose") / "docker-compose"


def fetch_nginx() -> Path:
    """Not the system's package, which would start a service on port 80."""
    return fetch("nginx").with_name("sbin") / "nginx"


_SYSTEM_PACKAGES: dict[str, Callable[[], object]] = {
    "libfaketime": find_libfaketime,
    "chromium": find_chromium,
    "curl": lambda: shutil.which("curl"),
    "openssl": lambda: shutil.which("openssl"),
    "systemd": lambda: shutil.which("systemd-analyze"),
}


def _missing(packages: list[str]) -> list[str]:
    return [package for package in packages if not _SYSTEM_PACKAGES[package]()]


def _install_with_apt(packages: list[str]) -> None:
    # sudo may ask for a password only where somebody can type it.
    sudo = [] if os.geteuid() == 0 else ["sudo"] if sys.stdin.isatty() else ["sudo", "-n"]
    if all(map(shutil.which, ["apt-get", *sudo[:1]])):
        print(f"Installing {' and '.join(packages)} with apt-get, for the tests", file=sys.stderr)
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        apt += ["-o", "DPkg::Lock::Timeout=120"]
        subprocess.run([*apt, "update"])
        subprocess.run(
            [*apt, "install", "-y", "--no-install-recommends", *packages], stdout=subprocess.DEVNULL
        )


def _apt_offers(package: str) -> bool:
    if not shutil.which("apt-cache"):
        return False
    return bool(subprocess.run(["apt-cache", "show", package], capture_output=True).stdout)


def main() -> None:
    if missing := _missing(list(_SYSTEM_PACKAGES)):
        _install_with_apt(missing)
    if missing := _missing(missing):
        names = " ".join(missing)
        sys.exit(
            f"The tests need {' and '.join(missing)}, which could not be installed for you.\n"
            f"  Debian, Ubuntu  sudo apt-get install {names}\n"
            f"  Fedora          sudo dnf install {names}\n"
            f"  Arch            sudo pacman -S {names}\n"
            "The tests that inject faults need Linux. Elsewhere, run: .venv/bin/pytest tests/unit"
        )
    if not shutil.which(_HEADLESS) and _apt_offers(_HEADLESS):
        _install_with_apt([_HEADLESS])
    try:
        find_mongod()
        fetch_mongod(OLDEST_VERSION)
        fetch_postgres()
        fetch_compose()
        fetch_nginx()
    except CronceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
