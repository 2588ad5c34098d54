"""The forms in which a secret's value is likely to come out of a job."""

import base64
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

TELLING = 8
"""Characters. Text that is shorter could be in any output by chance."""
_URL_PASSWORD = re.compile(r"://[^:/@\s]*:(\S+)@")
_URL_SAFE = str.maketrans("+/", "-_")


def forms(value: str) -> set[str]:
    if not (bare := value.strip()):
        return set()
    found = {bare, *_escaped(bare), *_in_base64(bare)}
    # Programs indent, prefix and filter lines, and print the password of a URL by itself.
    parts = {line.strip() for line in bare.splitlines()}
    if login := _URL_PASSWORD.search(bare):
        parts |= {login[1], unquote(login[1])}
    for part in parts - {bare}:
        if len(part) >= TELLING:
            found |= {part, *_escaped(part)}
    return found


def _escaped(text: str) -> Iterator[str]:
    data = text.encode(errors="surrogateescape")
    yield from (quote(data), quote(data, safe=""), quote_plus(data), html.escape(text))
    yield from (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
    # Python escapes a ' only in text that has a " too, which may lie outside the secret.
    yield from (repr(text)[1:-1], repr(text + '"')[1:-2], repr(data)[2:-1])
    yield from (text.replace("'", "'\\''"), text.replace("'", "'\"'\"'"))


def _in_base64(text: str) -> Iterator[str]:
    """By itself, and at each of the three offsets that it can have in longer text, as in a Basic login."""
    data = text.encode(errors="surrogateescape")
    found = [base64.b64encode(data).decode()]
    for offset, first in enumerate((0, 2, 3)):
        found.append(base64.b64encode(bytes(offset) + data).decode()[first : (offset + len(data)) * 4 // 3])
    for each in found:
        if len(each) >= TELLING:
            yield from (each, each.translate(_URL_SAFE))
