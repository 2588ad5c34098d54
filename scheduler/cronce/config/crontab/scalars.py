"""Text as YAML, with the least quoting that any reader gets right."""

import re
import sys

import yaml

_PLAIN = re.compile(r"[\w/$]|\./|~/")
_NEEDS_QUOTES = re.compile(r": | #|[: ]$")
# What a YAML 1.1 or 1.2 reader could take for a number, a date, a boolean or null.
_TYPED = re.compile(r"[0-9][\w.:+ -]*|y|n|yes|no|on|off|true|false|null", re.IGNORECASE)


def scalar(text: str) -> str:
    if not text.isprintable():
        return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).rstrip("\n")
    if _PLAIN.match(text) and not _NEEDS_QUOTES.search(text) and not _TYPED.fullmatch(text):
        return text
    if '"' not in text and "\\" not in text:
        return f'"{text}"'
    return "'" + text.replace("'", "''") + "'"


def literal(text: str) -> str:
    """Text that the loader gives back unchanged, where it would fill `${NAME}`."""
    return text.replace("${", "$${")


def pair(key: str, text: str) -> list[str]:
    """The lines of `key: text`. Several lines, or quotes that would need escapes, make a block."""
    rows, quoted = text.removesuffix("\n").split("\n"), scalar(text)
    awkward = "\n" in text or (quoted.startswith("'") and "'" in text)
    if awkward and all(map(str.isprintable, rows)) and rows[0][:1].strip() and rows[-1].strip():
        header = "|" if text.endswith("\n") else "|-"
        return [f"{scalar(key)}: {header}", *indented(rows)]
    return [f"{scalar(key)}: {quoted}"]


def comment(text: str) -> str:
    """Control characters, line separators and undecodable bytes are spelt out."""
    text = re.sub("[\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) - 0xDC00:02x}", text)
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)


def indented(rows: list[str]) -> list[str]:
    return [f"  {row}" if row else "" for row in rows]
