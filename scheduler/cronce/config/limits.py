"""How large a configuration may be."""

from dataclasses import dataclass
from typing import Any

MAX_JOBS = 100_000
MAX_FILES = 10_000
MAX_SEARCHED = 20_000
MAX_BYTES = 64 * 2**20
MAX_VALUES = 5_000_000
MAX_CHARACTERS = 128 * 2**20
MAX_DEPTH = 50
MAX_LIST = 1_000_000
MAX_PARENTS = 1000
MAX_KEPT_OUTPUT = 100 * 2**20
MIN_MEMORY = 2**20

TOO_MANY_JOBS = f"over {MAX_JOBS:,} jobs; for so many, use `for_each`"
TOO_LARGE = f"the configuration has over {MAX_VALUES:,} values or 128 MiB"


@dataclass(slots=True)
class Size:
    """What a configuration amounts to once everything that it shares is written out."""

    jobs: int = 0
    values: int = 0
    characters: int = 0

    def exceeded(self) -> bool:
        return self.values > MAX_VALUES or self.characters > MAX_CHARACTERS

    def add(self, value: Any, times: int) -> None:
        self.values += times
        if isinstance(value, str):
            self.characters += len(value) * times
        else:
            for part in [*value, *value.values()] if isinstance(value, dict) else value:
                self.add(part, times)
