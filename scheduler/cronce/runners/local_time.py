"""A slot in its job's zone. Imported only for jobs that have one."""

import os
from datetime import datetime
from functools import cache
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo


class _PackagedZone(ZoneInfo):
    """A plain zone that was read from a file can be neither pickled nor copied, nor could its `Context`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _zone, (self.key,)


@cache
def _zone(name: str) -> ZoneInfo:
    """From the tzdata package, as for the schedule: the system's copy may put a slot on another day."""
    # Not by `importlib.resources`, whose imports would add to every worker.
    with open(os.path.join(import_module("tzdata").__path__[0], "zoneinfo", name), "rb") as file:
        return _PackagedZone.from_file(file, key=name)


def in_zone(moment: datetime, name: str) -> datetime:
    return moment.astimezone(_zone(name))
