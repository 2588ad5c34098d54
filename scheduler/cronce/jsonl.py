"""Reading JSON and JSON Lines that people supply."""

import json
import math
from collections.abc import Iterator
from typing import Any

from cronce.errors import UsageError
from cronce.payloads import MAX_LIST_SIZE, MAX_MESSAGES, encode
from cronce.reading import MIB, Limits, LongLine, Source, TooLarge, Undecodable, read_text
from cronce.text import MOST_MISTAKES, refusal

# With escapes and spaces, a line may be many times as long as the payload that it holds.
_LIMITS = Limits(size=MAX_LIST_SIZE, lines=MAX_MESSAGES, line_size=4 * MIB)
_LARGEST_DOCUMENT = 16 * MIB
_ONE_ON_EACH = (
    "write one value on each line, as `jq -c '.[]'` does for an array and `jq -c .` for anything else"
)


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


def parse_lines(
    source: Source, name: str, limit: int, most: int = MAX_MESSAGES, undone: str = "queued"
) -> list[tuple[int, Any]]:
    """Pairs of line number and value, or an error that names the bad lines.

    There may be `most` values, of `limit` bytes each.
    """
    split = f"Nothing was {undone}; split it into parts of up to {most:,} values"
    try:
        text = read_text(source, _LIMITS)
    except Undecodable as error:
        raise UsageError(
            f"{name}:{error.line}: this is not {error.encoding}; save the file as UTF-8. Nothing was {undone}"
        ) from None
    except LongLine as error:
        raise UsageError(
            f"{name} {error}, which is the limit. Nothing was {undone}; {_ONE_ON_EACH}"
        ) from None
    except TooLarge as error:
        raise UsageError(f"{name} {error}, which is the limit. {split}") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") >= most and sum(1 for _ in _filled_lines(text)) > most:
        raise UsageError(f"{name} has over {most:,} values, which is the limit. {split}")
    values, mistakes = [], []
    for number, line in _filled_lines(text):
        try:
            value = parse_json(line, f"{name}:{number}")
            encode(value, f"{name}:{number}: this value", limit)
            values.append((number, value))
        except UsageError as error:
            mistakes.append(str(error))
            if len(mistakes) == MOST_MISTAKES:
                break
    if mistakes and len(text) <= _LARGEST_DOCUMENT and "\n" in text.strip() and _is_one_value(text):
        raise UsageError(
            f"{name}: this is one JSON value over several lines, so nothing was {undone}; {_ONE_ON_EACH}"
        )
    if mistakes:
        raise UsageError(refusal(mistakes, "bad line", undone))
    return values


def _filled_lines(text: str) -> Iterator[tuple[int, str]]:
    # Not `splitlines`, which also breaks at characters that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.lstrip("\ufeff").strip():
            yield number, line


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
