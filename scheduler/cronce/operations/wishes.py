"""Checking the schedules that an application asks for."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from cronce.errors import UsageError
from cronce.model.app_schedule import LONGEST_INTERVAL, Timing, Wish
from cronce.operations.lookup import text
from cronce.payloads import MAX_PAYLOAD, encode, same_json
from cronce.schedule.cron import DIALECTS, parse_cron
from cronce.schedule.fields import ScheduleError
from cronce.schedule.slots import Schedule
from cronce.schedule.starting import END_OF_TIME, instant_of
from cronce.schedule.zones import is_zone, load_zone, zone_name
from cronce.text import MOST_MISTAKES, did_you_mean, parse_duration, refusal

FIELDS = ("key", "cron", "every", "at", "timezone", "dialect", "payload")
_KNOWN = frozenset(FIELDS)
_LONGEST_CRON = 2000

Entries = Iterable[tuple[str | None, object]]
"""Each with the words for its place, such as `entry 3`, unless it is the only one."""


async def read_wishes(entries: Entries, clock: Callable[[], Awaitable[datetime]]) -> list[Wish]:
    """One for each key. Raises, naming the entries that have mistakes. Few need the server's `clock`."""
    now: datetime | None = None
    wishes: dict[str, tuple[str | None, Wish]] = {}
    mistakes = []
    for place, entry in entries:
        try:
            wish = _read_wish(entry)
            if wish.timing.schedule.cron and not wish.timing.schedule.never_ends():
                _check_it_fires(wish.timing, now := now or await clock())
            first_place, first = wishes.setdefault(wish.key, (place, wish))
            if first.timing != wish.timing or not same_json(first.payload, wish.payload):
                raise UsageError(f"{first_place} has this key too, with other values; keep one of them")
        except UsageError as error:
            if place is None:
                raise
            key = entry.get("key") if isinstance(entry, Mapping) else None
            mistakes.append(f"{place}{f' (key {key[:60]!r})' if isinstance(key, str) else ''}: {error}")
            if len(mistakes) == MOST_MISTAKES:
                break
    if mistakes:
        raise UsageError(refusal(mistakes, "mistake", "stored"))
    return [wish for _, wish in wishes.values()]


def numbered(entries: Iterable[object]) -> Entries:
    return ((f"entry {number}", entry) for number, entry in enumerate(entries, 1))


def read_key(key: object) -> str:
    if key is not None and not isinstance(key, str):
        raise UsageError(f"the key {key!r:.80} must be text; quote it, or pass it through `str`")
    if key and "\0" in key:
        raise UsageError(f"the key {key!r:.80} holds a NUL character; remove it")
    if not (checked := text(key, "the key")).isascii():
        try:
            checked.encode()
        except UnicodeEncodeError:
            raise UsageError(f"the key {checked[:80]!a} is not valid Unicode; use UTF-8") from None
    return checked


def _read_wish(entry: object) -> Wish:
    if isinstance(entry, list):
        raise UsageError(
            "this is a list of its own; give each schedule by itself, as `jq -c '.[]'` does in a file"
        )
    if not isinstance(entry, Mapping):
        raise UsageError(
            f'{entry!r:.80} is no schedule; write one like {{"key": "customer-7", "every": "1h"}}'
        )
    if not _KNOWN.issuperset(entry):
        name = str(next(name for name in entry if name not in _KNOWN))[:80]
        fix = did_you_mean(name, FIELDS) or " The job's own data goes in `payload`."
        raise UsageError(f"{name!r} is no field of a schedule; those are {', '.join(FIELDS)}.{fix}")
    key, cron, every, at, timezone, dialect, payload = map(entry.get, FIELDS)
    key = read_key(key)
    if (cron is None) + (every is None) + (at is None) != 2:
        given = ", ".join(
            f"{name} {entry[name]!r:.40}" for name in FIELDS[1:4] if entry.get(name) is not None
        )
        raise UsageError(
            f"give {'only one' if given else 'one'} of `cron`, `every` and `at`{given and f', not {given}'}"
        )
    if dialect is not None and cron is None:
        raise UsageError("`dialect` is about `cron`; leave it out")
    if timezone is None and is_zone(named := str(getattr(getattr(at, "tzinfo", None), "key", ""))):
        timezone = named
    zone = "UTC" if timezone is None else _zone(getattr(timezone, "key", timezone))
    if at is not None:
        timing = Timing(Schedule(timezone=zone), _moment(at, None if timezone is None else zone))
    elif every is not None:
        timing = _repeating(None, None, _interval(every), zone)
    else:
        timing = _repeating(text(cron, "`cron`", _LONGEST_CRON), _dialect(dialect), None, zone)
    return Wish(key, timing, None if payload is None else encode(payload, "the payload", MAX_PAYLOAD))


@lru_cache(maxsize=4096)
def _repeating(cron: str | None, dialect: str | None, every: int | None, zone: str) -> Timing:
    if cron is not None:
        cron = " ".join(cron.split())
        try:
            parse_cron(cron, dialect)
        except ScheduleError as error:
            raise UsageError(f"cron {cron[:80]!r}: {error}") from None
    return Timing(Schedule((cron,) if cron else (), dialect, every, zone))


@lru_cache(maxsize=4096)
def _check_it_fires(timing: Timing, now: datetime) -> None:
    if timing.first_after(now) is None:
        cron = timing.schedule.cron[0]
        raise UsageError(
            f"cron {cron!r:.80}: it never fires, because it has no slot after now; check its year"
        )


def _dialect(typed: object) -> str | None:
    if typed is not None and str(typed).lower() not in DIALECTS:
        raise UsageError(f"dialect {typed!r:.80}: use unix, spring or quartz")
    return None if typed is None else str(typed).lower()


def _zone(typed: object) -> str:
    if typed is UTC:
        return "UTC"
    try:
        return zone_name(name := text(typed, "`timezone`").strip())
    except ScheduleError as error:
        raise UsageError(f"timezone {name[:80]!r}: {error}") from None


def _interval(every: Any) -> int:
    try:
        seconds = parse_duration(text(every, "`every`", 200)) if isinstance(every, str) else every
    except ValueError as error:
        raise UsageError(f"every {every[:80]!r}: {error}") from None
    seconds = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
    is_number = isinstance(seconds, int | float) and not isinstance(seconds, bool)
    if not (is_number and 1 <= seconds <= LONGEST_INTERVAL) or seconds % 1:
        raise UsageError(f"every {every!r:.80}: it must be a whole number of seconds, from 1s to 36500d")
    return int(seconds)


def _moment(at: object, zone: str | None) -> datetime:
    """In UTC, and rounded up to the milliseconds that MongoDB keeps."""
    try:
        moment = datetime.fromisoformat(at.strip().upper()) if isinstance(at, str) else at
    except ValueError:
        moment = None
    if not isinstance(moment, datetime) or not 1970 < moment.year < END_OF_TIME.year - 1:
        raise UsageError(
            f"at {at!r:.80}: write a time from 1971 to {END_OF_TIME.year - 2}, like 2027-03-01T09:00:00Z"
        )
    if moment.utcoffset() is None:
        if zone is None:
            raise UsageError(f"at {moment.isoformat()} has no zone; add Z or an offset, or give `timezone`")
        first, second = (
            instant_of(moment, load_zone(zone)),
            moment.replace(tzinfo=load_zone(zone)).timestamp(),
        )
        instant = max(first, math.floor(second)) if moment.fold else first
        moment = datetime.fromtimestamp(instant, UTC).replace(microsecond=moment.microsecond)
    moment = moment.astimezone(UTC)
    return moment + timedelta(microseconds=-moment.microsecond % 1000)
