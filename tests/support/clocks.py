"""A wrong wall clock for a process and its descendants, by libfaketime."""

from pathlib import Path

_PLACES = ("usr/lib/*/faketime", "usr/lib*/faketime", "usr/lib*/libfaketime", "usr/local/lib/faketime")


def find_libfaketime() -> Path | None:
    return next((path for place in _PLACES for path in Path("/").glob(f"{place}/libfaketimeMT.so.1")), None)


class WrongClock:
    def __init__(self, file: Path, offset: float) -> None:
        self._file = file
        self.set(offset)

    def set(self, offset: float) -> None:
        """From now on the clock is this many seconds ahead of the truth; behind, if negative."""
        draft = self._file.with_suffix(".draft")
        draft.write_text(f"{offset:+f}\n")
        draft.replace(self._file)

    @property
    def env(self) -> dict[str, str]:
        library = find_libfaketime()
        assert library, "This test needs libfaketime: `make test` installs it, or says how."
        return {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # With this "fix", timed waits on a monotonic clock return at once and Python's threads spin.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }
