"""The receivers in `notify.to`, where one entry may hold several URLs, and which of them have an alert."""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class Receiver(NamedTuple):
    entry: int
    part: int
    url: str

    @property
    def mark(self) -> str:
        return f"{self.entry}.{self.part}"


def split_urls(entry: str) -> list[str]:
    """As Apprise splits them: at a comma, a semicolon or a space that another URL follows."""
    from apprise.utils.parse import parse_urls

    # Line by line, because Apprise drops a URL whose next line is not one.
    lines = [line for line in entry.split("\n") if not line.lstrip().startswith("#")]
    urls: list[str] = []
    for line in lines:
        urls += parse_urls(line, store_unparseable=False)  # type: ignore[no-untyped-call]
    if len(urls) > 1:
        return [url.rstrip(",; \t") for url in urls]
    return urls or [entry]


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
