"""The receivers in `notify.to`, where one entry may hold several URLs, and which of them have an alert."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from cronce.config.alert_urls import split_urls


class Receiver(NamedTuple):
    entry: int
    part: int
    url: str

    @property
    def mark(self) -> str:
        return f"{self.entry}.{self.part}"


def still_owed(entries: Sequence[str], delivered: Collection[int | str]) -> set[Receiver]:
    receivers = (
        Receiver(position, part, url)
        for position, entry in enumerate(entries)
        if position not in delivered
        for part, url in enumerate(split_urls(entry))
    )
    return {receiver for receiver in receivers if receiver.mark not in delivered}


def mark_for(reached: Receiver, owed: Collection[Receiver]) -> int | str:
    """What to add to `delivered`. An entry's position is the only mark that release 1 reads."""
    return reached.mark if any(other.entry == reached.entry for other in owed) else reached.entry
