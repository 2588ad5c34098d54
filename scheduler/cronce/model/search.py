"""Finding a text in others, whatever their accents and letter case."""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import chain

# Accents, the optional vowels of Hebrew and Arabic, and what has no shape. The marks of other scripts, such
# as Devanagari's vowels and the voicing of kana, make other words.
_ORNAMENTS = (
    "\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u065f"
    "\u0670\u1ab0-\u1aff\u1dc0-\u1dff\u200b-\u200f\u20d0-\u20ff\ufe00-\ufe0f\ufe20-\ufe2f"
)
_ORNAMENT = re.compile(f"[{_ORNAMENTS}]")
# The Cyrillic short i, short u and yi are letters of their own.
_ACCENT = re.compile(f"(?!(?<=[\u0418\u0438\u0423\u0443])\u0306|(?<=[\u0406\u0456])\u0308)[{_ORNAMENTS}]")
# Unicode does not take these apart.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ŧ": "t", "\u0131": "i"}
    | {"æ": "ae", "œ": "oe", "þ": "th", "\u2019": "'"}
)
_WITH_VARIANTS = (range(0x20000), range(0x2F800, 0x2FA20))
_LONGEST_PATTERN = 3000  # MongoDB takes 32 KB, and a character can be four bytes.


def folded(text: str) -> str:
    """A text holds another if this form of it holds that of the other."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", _without(_ACCENT, text))


def sieve(search: str) -> str:
    """A regular expression for MongoDB. All texts that hold the search match it, and few others do."""
    pattern, before = "", ""
    for letter in _letters(search):
        step = _any_of(letter + _sources().get(letter, ""))
        if before:
            step = f"[{_ORNAMENTS}]*+{step}"
            if both := _sources().get(before + letter):  # One character may stand for the two, as ß does.
                step = f"(?:{step}|(?<={_any_of(both)}))"
        if len(pattern) + len(step) > _LONGEST_PATTERN:
            break
        pattern, before = pattern + step, letter
    return pattern


def _without(marks: re.Pattern[str], text: str) -> str:
    bare = marks.sub("", unicodedata.normalize("NFKD", text))
    return marks.sub("", unicodedata.normalize("NFKD", bare.casefold())).translate(_PLAIN)


def _letters(text: str) -> str:
    """Coarser than `folded`, so that those of a text are those of each of its characters in turn."""
    return _without(_ORNAMENT, text)


@cache
def _sources() -> dict[str, str]:
    """For a letter, or two in a row, the other characters that have it."""
    found: dict[str, str] = defaultdict(str)
    for character in map(chr, chain(*_WITH_VARIANTS)):
        is_simple = unicodedata.is_normalized("NFKD", character) and character.casefold() == character
        if not is_simple or ord(character) in _PLAIN:
            letters = _letters(character)
            for part in {*letters, *map(str.__add__, letters, letters[1:])}:
                found[part] += character
    return dict(found)


def _any_of(characters: str) -> str:
    return f"[{re.escape(characters)}]"
