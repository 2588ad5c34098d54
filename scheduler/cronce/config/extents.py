"""Stretches of a YAML file, as the parser found them, and their text for people to read."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

_LONGEST = 64_000
_WITHHELD = "<mongo_uri, not shown>"
_COMMENT = "#[^\r\n\x85\u2028\u2029]*"  # YAML ends a line at each of these.
_COMMENT_BESIDE = re.compile(rf"[ \t]*,?[ \t]*{_COMMENT}")
_COMMENT_BELOW = re.compile(rf"[ \t]*(?:\r\n?|\n)( *){_COMMENT}")
_INDENT = re.compile(r"[ \t]*")


class Document:
    """A file as it was when it was read."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self._aliases = array("I")
        self._anchored: list[tuple[int, int, int]] = []

    def note_alias(self, at: int, anchored: tuple[int, int, int]) -> None:
        """In the order of the file. What it stands for is given as by the numbers of an `Extent`."""
        self._aliases.append(at)
        self._anchored.append(anchored)

    def anchored_for(self, start: int, end: int) -> list["Extent"]:
        """What the aliases between these stand for."""
        named = self._anchored[bisect_left(self._aliases, start) : bisect_left(self._aliases, end)]
        return [Extent(self, *each) for each in set(named)]


class Extent(NamedTuple):
    """A key with its value, or an anchored value that has no key."""

    document: Document
    start: int
    end: int
    line: int

    def holds(self, other: "Extent") -> bool:
        return self.document is other.document and self.start <= other.start and other.end <= self.end

    def anchored(self) -> list["Extent"]:
        """All that its aliases lead to, also through further aliases, in the order of the file."""
        found: set[Extent] = set()
        unread = [self]
        while unread:
            each = unread.pop()
            new = [other for other in self.document.anchored_for(each.start, each.end) if other not in found]
            found.update(new)
            unread += new
        return sorted(found, key=lambda each: (each.start, -each.end))

    def text(self, withheld: Iterable["Extent"] = ()) -> str:
        """Dedented, and with its comments. Those above it may as well be a job that is commented out."""
        whole = self.document.text
        feed = whole.rfind("\n", 0, self.start) + 1
        margin = _INDENT.match(whole, max(feed, whole.rfind("\r", feed, self.start) + 1))
        assert margin
        text, at = "", self.start
        for each in withheld:
            if self.holds(each) and each.start >= at:
                text, at = text + whole[at : each.start] + _WITHHELD, each.end
        text += whole[at : self.end].rstrip(" \t\r\n")
        # On a line that it shares, a comment may be about its neighbour.
        if at < self.end and margin.end() == self.start:
            text += self._last_comments(len(margin[0]))
        text = _shortened(text).replace("\r\n", "\n").replace("\r", "\n")
        return re.sub(rf"\n[ \t]{{0,{len(margin[0])}}}", "\n", text)

    def _last_comments(self, indent: int) -> str:
        """The one beside its last line, and those that follow without a gap and are indented as its keys."""
        whole = self.document.text
        start = end = self.start + len(whole[self.start : self.end].rstrip(" \t\r\n"))
        if beside := _COMMENT_BESIDE.match(whole, end):
            end = beside.end()
        while (below := _COMMENT_BELOW.match(whole, end)) and len(below[1]) > indent:
            end = below.end()
        return whole[start:end]


def _shortened(text: str) -> str:
    """In the middle, since the keys around a huge list are what says most."""
    if len(text) <= _LONGEST:
        return text
    half = _LONGEST // 2
    return f"{text[:half]}\n<{len(text) - _LONGEST:,} more characters, not shown>\n{text[-half:]}"
