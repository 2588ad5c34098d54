"""Small conversions between values and the words that people read and type."""

import difflib
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

MOST_MISTAKES = 1000
"""Checking a list stops there."""
_MOST_SHOWN = 20
_UNITS = {"w": 604800.0, "d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_DURATION_PART = rf"({_NUMBER}) ?(ms|[wdhms]) ?"
_SIZES = {"GB": 2**30, "MB": 2**20, "KB": 2**10, "B": 1}
_LONGEST_DURATION = 36500 * 86400
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)\S*@")
_PLAIN_LOGIN = re.compile(r"(://[^:/@\s]*:)[^/\s\"']+@")
_QUERY_SECRET = re.compile(r"([?&,]\w*(?:password|token|secret|key)\w*[=:])[^&\s'\"]+", re.IGNORECASE)


def parse_duration(text: str) -> float:
    """Seconds in `30s`, `1h30m` or a bare number."""
    text = text.strip()
    # Elsewhere a capital M is a month. After a larger unit or before seconds, it cannot be.
    if re.match(rf"{_NUMBER} ?M(?! ?[0-9. ]*[Ss])(?![A-Za-z])", text):
        raise ValueError("M in a duration could be minutes or months; write m for minutes, or days as in 30d")
    text = text.lower()
    if re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_DURATION_PART})+", text):
        seconds = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_DURATION_PART, text))
    else:
        raise ValueError("not a duration; write it like 500ms, 30s, 5m, 1h30m or 7d")
    if seconds > _LONGEST_DURATION:
        raise ValueError("too long; the longest duration is 36500d")
    return seconds


def duration(seconds: float) -> str:
    """A length of time to two units: `350ms`, `4.2s`, `1h30m`."""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    parts: list[str] = []
    rest = round(seconds)
    for unit in "dhms":
        amount, rest = divmod(rest, int(_UNITS[unit]))
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])


def parse_size(text: str) -> int:
    """Bytes in `500KB`, `10MB` or `1.5GB`. A step is 1024, so `10MiB` is the same."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMG])I?)?B", text.strip().upper())
    if not found:
        raise ValueError("not a size; write it like 500KB, 10MB or 1GB")
    return round(float(found[1]) * _SIZES[f"{found[2] or ''}B"])


def size(amount: int) -> str:
    """A number of bytes in its largest unit: `500KB`, `1.5GB`."""
    unit = next((unit for unit, step in _SIZES.items() if amount >= step), "B")
    return f"{round(amount / _SIZES[unit], 1):g}{unit}"


def relative(moment: datetime, now: datetime) -> str:
    seconds = (moment - now).total_seconds()
    length = duration(max(1, round(abs(seconds))))
    return f"in {length}" if seconds > 0 else f"{length} ago"


def parse_time(text: str) -> datetime:
    """Naive unless it has an offset."""
    if text.lower() == "now":
        return datetime.now(UTC)
    with suppress(ValueError):
        if 1970 <= (parsed := datetime.fromisoformat(text.upper())).year < 2400:
            return parsed
    raise ValueError("write a time from 1970 to 2399 like 2027-03-01T02:30:00Z, or a date")


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def iso(moment: datetime) -> str:
    """`2027-03-01T02:30:00Z`, with milliseconds only where there are some."""
    precision = "milliseconds" if moment.microsecond else "seconds"
    return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def refusal(mistakes: Sequence[str], noun: str, undone: str) -> str:
    """Of a whole list, for what is wrong with some of it."""
    more = [f"... and {len(mistakes) - _MOST_SHOWN:,} more"] if mistakes[_MOST_SHOWN:] else []
    about = "at least " if len(mistakes) == MOST_MISTAKES else ""
    headline = f"nothing was {undone}, because of {about}{counted(len(mistakes), noun)}:"
    return "\n".join([headline, *mistakes[:_MOST_SHOWN], *more])


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, with a leading space; or nothing."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def redact(text: str) -> str:
    """Hide the passwords of any URLs in the text."""
    return _QUERY_SECRET.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))


def redact_logins(text: str) -> str:
    """Only what is surely a URL's password. For a job's own text, which `redact` could maim."""
    return _PLAIN_LOGIN.sub(r"\1***@", text) if "@" in text else text


def storable(text: str, longest: int) -> str:
    """Without passwords, and without the lone surrogates of a file's name, which MongoDB would refuse."""
    return redact(text).encode(errors="backslashreplace").decode()[:longest]


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot drive a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
