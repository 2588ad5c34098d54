"""Reading JSON and JSON Lines that people supply."""

import json
import math
from typing import Any

from cronce.errors import UsageError
from cronce.payloads import encode
from cronce.text import counted

_MOST_SHOWN = 20


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except ValueError as error:
        problem = str(error).partition(";")[0]
    except RecursionError:
        problem = "it is nested too deeply"
    shown = text.strip()[:60] + "..." * (len(text.strip()) > 60)
    raise UsageError(
        f'{where}: {shown!r} is not JSON ({problem}); write one value, such as {{"id": 7}} or "text"'
    )


def parse_lines(data: bytes, name: str, limit: int) -> list[tuple[int, Any]]:
    """Pairs of line number and value, or an error that names every bad line."""
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise UsageError(
            f"{name}:{line}: this is not UTF-8; save the file as UTF-8. Nothing was queued"
        ) from None
    values, mistakes = [], []
    # Not `splitlines`, which also breaks at characters that JSON allows inside a string.
    for number, line_text in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if line_text := line_text.lstrip("\ufeff").strip():
            try:
                value = parse_json(line_text, f"{name}:{number}")
                encode(value, f"{name}:{number}: this value", limit)
                values.append((number, value))
            except UsageError as error:
                mistakes.append(str(error))
    if mistakes and "\n" in text.strip() and _is_one_value(text):
        raise UsageError(
            f"{name}: this is one JSON value over several lines, so nothing was queued; write one value "
            "on each line, as `jq -c '.[]'` does for an array and `jq -c .` for anything else"
        )
    if mistakes:
        more = [f"... and {len(mistakes) - _MOST_SHOWN:,} more"] if mistakes[_MOST_SHOWN:] else []
        headline = f"nothing was queued, because of {counted(len(mistakes), 'bad line')}:"
        raise UsageError("\n".join([headline, *mistakes[:_MOST_SHOWN], *more]))
    return values


def _is_one_value(text: str) -> bool:
    try:
        parse_json(text, "")
    except UsageError:
        return False
    return True


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number
