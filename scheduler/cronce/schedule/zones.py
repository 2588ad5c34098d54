"""Time zones, and what a wall-clock time means when the clocks change."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache
from importlib import resources
from io import BytesIO
from zoneinfo import ZoneInfo

from cronce.schedule.fields import ScheduleError
from cronce.text import did_you_mean


@cache
def load_zone(name: str) -> ZoneInfo:
    """From the tzdata package: systems' own copies differ, which would split the nodes."""
    if name not in _zone_names():
        raise ScheduleError(f"no such time zone; use an IANA name such as Europe/Berlin.{_hint(name[:80])}")
    return ZoneInfo.from_file(BytesIO(_zone_file(name)), key=name)


def _zone_file(name: str) -> bytes:
    return resources.files("tzdata").joinpath("zoneinfo", *name.split("/")).read_bytes()


def fixed_offset(name: str) -> int | None:
    """In seconds, for a zone whose clocks have never changed."""
    offset = load_zone(name).utcoffset(None)
    return None if offset is None else int(offset.total_seconds())


@cache
def zone_rules(name: str) -> int | bytes:
    """Equal for the names of one zone, such as US/Eastern and America/New_York."""
    offset = fixed_offset(name)
    return _zone_file(name) if offset is None else offset


def zone_name(typed: str) -> str:
    """The name in the letter case that tzdata has. Raises if there is no such zone."""
    name = _by_lower_case().get(typed.lower(), typed)
    load_zone(name)
    return name


def is_zone(typed: str) -> bool:
    return typed.lower() in _by_lower_case()


@cache
def _by_lower_case() -> dict[str, str]:
    return {name.lower(): name for name in _zone_names()}


@cache
def _zone_names() -> list[str]:
    return resources.files("tzdata").joinpath("zones").read_text().split()


@lru_cache(maxsize=256)
def _hint(name: str) -> str:
    ending = "/" + name.lower().replace(" ", "_")
    for known in _zone_names():
        if f"/{known.lower()}".endswith(ending):
            return did_you_mean(known, [known])
    # The zone that is closest to CEST or UTC+2 in spelling is hours away from it.
    return did_you_mean(name, _zone_names()) if "/" in name else ""


@lru_cache(maxsize=4096)
def plain_midnight(zone: ZoneInfo, day: date) -> int | None:
    """When the day starts, unless the clocks change during it."""
    start = datetime.combine(day, time(), zone)
    end = datetime.combine(day, time(23, 59, 59), zone)
    offsets = {moment.replace(fold=fold).utcoffset() for moment in (start, end) for fold in (0, 1)}
    return int(start.timestamp()) if len(offsets) == 1 else None


def instants(zone: ZoneInfo, day: date, times: Sequence[int], follows_real_time: bool) -> set[int]:
    """The instants of a day's wall-clock times, by Debian cron's rules for gaps and folds."""
    midnight = datetime.combine(day, time(), zone)
    found = set()
    for seconds in times:
        wall = midnight + timedelta(seconds=seconds)
        first, second = int(wall.timestamp()), int(wall.replace(fold=1).timestamp())
        if first <= second:
            found |= {first, second} if follows_real_time else {first}
        elif not follows_real_time:
            found.add(_end_of_gap(zone, second, first))
    return found


def _end_of_gap(zone: ZoneInfo, before: int, after: int) -> int:
    def changed(instant: int) -> bool:
        return datetime.fromtimestamp(instant, zone).utcoffset() != old

    old = datetime.fromtimestamp(before, zone).utcoffset()
    return before + bisect_left(range(before, after + 1), True, key=changed)
