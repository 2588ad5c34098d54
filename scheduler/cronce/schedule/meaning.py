"""Whether two schedules have the same slots, however they are written."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from hashlib import sha256

from cronce.schedule.cron import Cron, parse_cron
from cronce.schedule.days import DayRule, parse_days
from cronce.schedule.skips import skipped_days
from cronce.schedule.slots import DAY, Schedule, times_of
from cronce.schedule.starting import instant_of
from cronce.schedule.zones import fixed_offset, load_zone, zone_rules

_EVERY_DAY = parse_days("*", "*", "*", "*", "unix")


def same_slots(one: Schedule, other: Schedule) -> bool:
    """True is certain. False may also mean that it would take a search to tell."""
    return one == other or _meaning(one) == _meaning(other)


@lru_cache(maxsize=4096)
def _meaning(schedule: Schedule) -> Hashable:
    skips = (skipped_days(schedule.skip_on), zone_rules(schedule.timezone)) if schedule.skip_on else None
    return _interval(schedule, schedule.every) if schedule.every else _crons(schedule), skips


def _interval(schedule: Schedule, every: int) -> Hashable:
    if not schedule.starting:
        return "multiples", every, 0
    if every % DAY == 0 and fixed_offset(schedule.timezone) is None:
        return "days", every, schedule.starting, zone_rules(schedule.timezone)
    return "from", every, instant_of(datetime.fromisoformat(schedule.starting), load_zone(schedule.timezone))


def _crons(schedule: Schedule) -> Hashable:
    offset = fixed_offset(schedule.timezone)
    crons = tuple(parse_cron(text, schedule.dialect) for text in schedule.cron)
    if offset is not None and crons and all(cron.days == _EVERY_DAY for cron in crons):
        times = times_of(crons)
        every, rest = divmod(DAY, len(times))
        if not rest and list(times) == list(range(times[0], DAY, every)):
            return "multiples", every, (times[0] - offset) % every
    firing: dict[tuple[DayRule, bool], list[Cron]] = defaultdict(list)
    for cron in crons:
        for days in _by_weekday(cron.days):
            firing[days, cron.follows_real_time and offset is None].append(cron)
    times_by_days = frozenset((key, _packed(tuple(alike))) for key, alike in firing.items())
    return "cron", times_by_days, zone_rules(schedule.timezone)


@lru_cache(maxsize=256)
def _packed(crons: tuple[Cron, ...]) -> bytes:
    """There may be 86,400 times, for each of seven weekdays."""
    return sha256(repr(list(times_of(crons))).encode()).digest()


def _by_weekday(rule: DayRule) -> Iterator[DayRule]:
    """Rules of one weekday each, so that a list of expressions can equal one that lists the weekdays."""
    if rule.either:
        none: frozenset[int] = frozenset()
        rule = replace(rule, either=False)
        yield from _by_weekday(replace(rule, weekdays=_EVERY_DAY.weekdays, nth_weekdays=frozenset()))
        rule = replace(rule, days=_EVERY_DAY.days, before_last=none, nearest_workday=none)
    for weekday in rule.weekdays:
        yield replace(rule, weekdays=frozenset([weekday]), nth_weekdays=frozenset())
    for nth in rule.nth_weekdays:
        yield replace(rule, weekdays=frozenset(), nth_weekdays=frozenset([nth]))
