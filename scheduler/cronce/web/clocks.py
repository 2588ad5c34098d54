"""The zone in which a visitor sees times. The page's script keeps the choice in a cookie."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Self
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from cronce.schedule.zones import is_zone, load_zone, zone_name

_COOKIE = "cronce_times"
# As `cronce why` writes them. The bracket tells them from a time in somebody's key.
_IN_A_SENTENCE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ(?= \((?:in )?\d)")


class Choice(StrEnum):
    VIEWER = "viewer"
    JOB = "job"
    UTC = "utc"


@dataclass(frozen=True, slots=True)
class Clocks:
    choice: Choice = Choice.VIEWER
    viewer: str = "UTC"
    of_jobs: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cookies: Mapping[str, str]) -> Self:
        """The cookie is like `job:Europe/Berlin`: the choice, and the viewer's own zone."""
        choice, _, zone = unquote(cookies.get(_COOKIE, "")).partition(":")
        return cls(
            Choice(choice) if choice in list(Choice) else Choice.VIEWER,
            zone_name(zone) if is_zone(zone) else "UTC",
        )

    def zone(self, job: str | None = None) -> ZoneInfo:
        if self.choice is Choice.JOB:
            return load_zone(self.of_jobs.get(job or "", "UTC"))
        return load_zone(self.viewer if self.choice is Choice.VIEWER else "UTC")

    def stamp(self, moment: datetime, job: str | None = None) -> str:
        return stamp(moment, self.zone(job))

    def in_sentences(self, text: str, job: str | None = None) -> str:
        return _IN_A_SENTENCE.sub(lambda found: self.stamp(datetime.fromisoformat(found[0]), job), text)


def stamp(moment: datetime, zone: ZoneInfo) -> str:
    local = moment.astimezone(zone)
    return f"{local:%Y-%m-%d %H:%M:%S} {abbreviation(local)}"


def abbreviation(local: datetime) -> str:
    """Many zones have only a number."""
    name = f"{local:%Z}"
    return name if name.isalpha() else f"UTC{name}"
