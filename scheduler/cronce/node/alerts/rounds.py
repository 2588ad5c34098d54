"""Which alerts to send now, and to whom. A receiver that is down or hangs holds up no other."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cronce.model.alert import Delivery
from cronce.node.alerts.receivers import Receiver, still_owed

_GIVE_UP_AFTER = timedelta(days=1)
_LONGEST_PAUSE = 300
_THREADS_FOR_ONE_URL = 4
_THREADS_FOR_SECOND_SENDS, _THREADS = 64, 256


class Errand(NamedTuple):
    delivery: Delivery
    owed: set[Receiver]
    in_turn: set[Receiver]
    """Those that are owed no earlier alert of the job."""


def errands(
    oldest_first: Iterable[Delivery], urls: Mapping[str, Sequence[str]], now: datetime
) -> list[Errand]:
    """First tries come first, so that retries to dead receivers cannot crowd out the news."""
    owed_earlier: dict[str, set[Receiver]] = defaultdict(set)
    due = []
    for delivery in oldest_first:
        if (job := delivery.alert.job) in urls:
            owed = still_owed(urls[job], delivery.delivered)
            in_turn = owed - owed_earlier[job]
            owed_earlier[job] |= owed
            if delivery.next_try_at <= now and (in_turn or not owed):
                due.append(Errand(delivery, owed, in_turn))
    return sorted(due, key=lambda each: (each.delivery.tries > 0, each.delivery.next_try_at))


def has_room(threads_of_url: int, threads: int) -> bool:
    """A thread cannot be killed, so those that hang count until they end."""
    most = _THREADS_FOR_SECOND_SENDS if threads_of_url else _THREADS
    return threads_of_url < _THREADS_FOR_ONE_URL and threads < most


def next_try(delivery: Delivery, *, failed: bool, now: datetime) -> datetime | None:
    """For an alert that some still lack. Those that only awaited their turn need no pause."""
    if not failed:
        return now
    if now - delivery.created_at >= _GIVE_UP_AFTER:
        return None
    return now + timedelta(seconds=min(2 ** min(delivery.tries, 10), _LONGEST_PAUSE))
