"""The process that installs one conda-forge package. It prints the reason if it fails."""

import asyncio
import os
import sys

import rattler


async def install(spec: str, prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=True)


def main() -> None:
    status = 0
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:
        print(" ".join(str(error).split()), flush=True)
        status = 1
    # Rattler's threads may still call into an interpreter that is shutting down.
    os._exit(status)


if __name__ == "__main__":
    main()
