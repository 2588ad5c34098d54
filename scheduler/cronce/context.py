"""What a run is told about itself."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Parent:
    """The run that a follower (`after:`) follows."""

    run_id: str
    job: str
    state: str
    payload: Any = None
    counts: dict[str, int] = field(default_factory=dict)
    """For a fan-out: `total`, `succeeded` and `failed`."""
    failed_items: list[Any] = field(default_factory=list)
    """The first hundred at most; `counts` has their number."""

    def __getitem__(self, key: str) -> Any:
        """Read it like the JSON in `CRONCE_PARENT`."""
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        return getattr(self, key)


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """Given to a `call` job that has a parameter named `ctx`."""

    job: str
    run_id: str
    node: str
    slot: datetime
    attempt: int = 1
    fence: int = 0
    payload: Any = None
    item: Any = None
    shard: int | None = None
    shards: int | None = None
    parent: Parent | None = None
