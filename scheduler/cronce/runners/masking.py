"""Replacing secrets by `***`, also in text that arrives in pieces."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from cronce.runners.disguises import TELLING, forms

MASK = "***"
_WORD = 4

Span = tuple[int, int]


def _words(data: bytes) -> "memoryview[int]":
    return memoryview(data)[: len(data) - len(data) % _WORD].cast("I")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class Masks:
    """Finds the forms of some secrets, in a time that hardly depends on their number.

    Wherever a form lies in a text, one of its last four words is also an aligned word of the text. So one
    pass over those says which few forms are worth a search. The last, since tokens often begin alike.
    """

    def __init__(self, values: Iterable[str]) -> None:
        self._sorted = sorted({form for value in values for form in forms(value)})
        self._longest = max(map(len, self._sorted), default=0)
        self._spans_lines = any("\n" in form for form in self._sorted)
        self._first_characters = {form[0] for form in self._sorted}
        self._short: list[str] = []
        self._by_word: dict[int, list[str]] = defaultdict(list)
        for form in self._sorted:
            if len(end := _encoded(form)[1 - 2 * _WORD :]) < 2 * _WORD - 1:
                self._short.append(form)
            else:
                for offset in range(_WORD):
                    self._by_word[_words(end[offset:])[0]].append(form)
        self._telltales = frozenset(self._by_word)

    def spans(self, text: str) -> Iterator[Span]:
        seen = self._telltales.intersection(_words(_encoded(text))) if self._telltales else ()
        for form in {form for word in seen for form in self._by_word[word]}.union(self._short):
            start = -1
            while (start := text.find(form, start + 1)) >= 0:
                yield start, start + len(form)

    def undecided_from(self, text: str) -> int:
        """Where the text ends in what may be the start of a secret."""
        earliest = max(len(text) - self._longest + 1, 0 if self._spans_lines else text.rfind("\n") + 1)
        for start in range(earliest, len(text)):
            if text[start] in self._first_characters:
                after = bisect_right(self._sorted, rest := text[start:])
                if after < len(self._sorted) and self._sorted[after].startswith(rest):
                    return start
        return len(text)


class Masker:
    """For one run."""

    def __init__(self, masks: Callable[[], Sequence[Masks]]) -> None:
        """The masks may change while it runs."""
        self._masks = masks
        self._held = ""
        self._covered = 0
        """How much of what is held belongs to a mask that has been given out."""

    def feed(self, text: str) -> str:
        """The next of its output, less an end that may turn out to be a secret."""
        text = self._held + text
        cut = min(masks.undecided_from(text) for masks in self._masks())
        shown, covered = _replace(text, self._spans(text), self._covered, cut)
        self._held, self._covered = text[cut:], covered - cut
        return shown

    def flush(self) -> str:
        """A job that was killed may have got half way through a secret."""
        text, covered = self._held, self._covered
        self._held, self._covered = "", 0
        spans = [(0, len(text))] if len(text) >= TELLING else self._spans(text)
        return _replace(text, spans, covered, len(text))[0]

    def text(self, text: str) -> str:
        return _replace(text, self._spans(text), 0, len(text))[0]

    def json(self, text: str) -> str:
        """It stays JSON. Escapes can hide a secret from a search of the text."""
        if "\\" not in text and not self._spans(text):
            return text
        masked = self._value(value := json.loads(text))
        return text if masked == value else json.dumps(masked, ensure_ascii=False, separators=(",", ":"))

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._value(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._value(each) for each in value]
        if isinstance(value, str):
            return self.text(value)
        masked = self.text(written := json.dumps(value))
        return value if masked == written else masked

    def _spans(self, text: str) -> list[Span]:
        return sorted(span for masks in self._masks() for span in masks.spans(text))


def _replace(text: str, spans: list[Span], position: int, end: int) -> tuple[str, int]:
    """The text from `position` to `end`, and how far it has been dealt with. Secrets that overlap are one."""
    parts = []
    for start, stop in spans:
        if start >= end:
            break
        if start >= position:
            parts += [text[position:start], MASK]
        position = max(position, stop)
    return "".join([*parts, text[position:end]]), max(position, end)
