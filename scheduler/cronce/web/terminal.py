"""A job's output as a terminal would leave it. It stays text: its colours become classes of terminal.css.

Rich says what a colour code means. It is not given the text, of which it would drop control characters
and the codes before a carriage return, and over which an unended link would take it quadratic time.
"""

import re
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rich.ansi import AnsiDecoder
from rich.color import ColorSystem
from rich.style import Style

from cronce.text import printable

MOST_SPANS = 10_000
_MOST_DECODED = 16_000
"""Characters of codes that are new to one output. Rich takes long over each, and pages are polled."""
# Not blink or conceal, which would hide text.
_EFFECTS = ("bold", "dim", "italic", "underline", "strike", "reverse")
_COLOUR = r"\[[0-9;:]{0,100}m"
_COLOUR_CODE = re.compile(rf"(\x1b{_COLOUR})")
# Only codes that are known and whole. Any other is spelled out, so that it cannot swallow what follows.
_OTHER_CODE = re.compile(
    rf"""\x1b(?!{_COLOUR})(?:
        \[[0-?]*(?:[@A-HJ-MPSTXdfhlmnr-u]|\ q|[!$]p)    # the cursor, erasing and modes
        | \][0-9]+;[^\x07\x1b\n]*(?:\x07|\x1b\\)        # the ends of a link, or a window's title
        | [78=>M] | [()][0B]                            # the cursor, the keypad and character sets
        | (?:\[[0-?]*|\](?:8(?:;[^\s\x07\x1b]*\x1b?)?)?|[()])?\Z    # one whose rest is yet to come
    )""",
    re.VERBOSE,
)


class Span(NamedTuple):
    text: str
    classes: str
    """Empty for plain text."""


def plain(output: str) -> str:
    """The text of `spans`."""
    if "\x1b" in output or "\r" in output:
        output = _COLOUR_CODE.sub("", _settled(output))
    return printable(output)


def spans(output: str) -> list[Span]:
    """Of more than `MOST_SPANS`, the oldest lose their colours."""
    first, *rest = _COLOUR_CODE.split(_settled(output))
    pen = _Pen()
    pieces = [(first, ""), *zip(rest[1::2], map(pen.change, rest[::2]), strict=True)]
    merged = _merged(pieces)
    if len(merged) > MOST_SPANS:
        oldest = "".join(text for text, _ in merged[: 1 - MOST_SPANS])
        merged = _merged([(oldest, ""), *merged[1 - MOST_SPANS :]])
    return [Span(printable(text), classes) for text, classes in merged]


def _merged(pieces: list[tuple[str, str]]) -> list[tuple[str, str]]:
    alike = groupby(filter(itemgetter(0), pieces), itemgetter(1))
    return [("".join(map(itemgetter(0), group)), classes) for classes, group in alike]


def _settled(output: str) -> str:
    """With no codes but those for colours, and no carriage returns."""
    lines = _OTHER_CODE.sub("", output).replace("\r\n", "\n").split("\n")
    return "\n".join(_last_state(line) if "\r" in line else line for line in lines)


def _last_state(line: str) -> str:
    """Of a progress bar. The colours that its earlier states set still hold."""
    overwritten = _COLOUR_CODE.sub("", line).rstrip("\r").count("\r")
    last = line.split("\r", overwritten)[-1]
    return "".join(_COLOUR_CODE.findall(line, 0, len(line) - len(last))) + last.replace("\r", "")


class _Pen:
    """The look that the codes so far have led to. Output repeats a few changes, so each is decoded once."""

    def __init__(self) -> None:
        self._classes = ""
        self._styles = {"": Style.null()}
        self._changes: dict[tuple[str, str], str] = {}
        self._allowance = _MOST_DECODED

    def change(self, code: str) -> str:
        change = self._classes, code
        if change not in self._changes:
            self._allowance -= len(code)
            self._changes[change] = self._decode(code) if self._allowance >= 0 else ""
        self._classes = self._changes[change]
        return self._classes

    def _decode(self, code: str) -> str:
        decoder = AnsiDecoder()
        decoder.style = self._styles[self._classes]
        decoder.decode_line(code)
        classes = _classes_of(decoder.style)
        self._styles.setdefault(classes, decoder.style)
        return classes


def _classes_of(style: Style) -> str:
    colours = [
        f"{layer}-{colour.downgrade(ColorSystem.STANDARD).number}"
        for layer, colour in (("fg", style.color), ("bg", style.bgcolor))
        if colour and not colour.is_default
    ]
    effects = [effect for effect in _EFFECTS if getattr(style, effect)]
    return " ".join(f"ansi-{name}" for name in (*colours, *effects))
