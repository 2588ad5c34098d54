"""A fan-out's items, and payloads: JSON text of bounded size."""

import json
from typing import Any

from cronce.errors import UsageError

MAX_PAYLOAD = 256 * 1024
MAX_RESULT = 64 * 1024
MAX_ITEM = 16 * 1024
MAX_ITEMS = 1_000_000
# In one request, all of which is checked before any is queued.
MAX_MESSAGES = 5_000_000
MAX_LIST_SIZE = 256 * 2**20
# Far below Python's recursion limit, so that what one process could write, every other can read.
MAX_DEPTH = 100


def encode(value: Any, what: str, limit: int) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{what} cannot be written as JSON: {error}") from None
    if size > limit:
        raise UsageError(
            f"{what} is {size:,} bytes, over the limit of {limit // 1024} KiB; "
            "store the data elsewhere and pass its id"
        )
    if text.count("[") + text.count("{") > MAX_DEPTH and _too_deep(value):
        raise UsageError(f"{what} is nested over {MAX_DEPTH} levels deep; flatten it")
    return text


def encode_items(values: list[Any]) -> list[str]:
    if len(values) > MAX_ITEMS:
        raise UsageError(
            f"{len(values):,} items are over the limit of {MAX_ITEMS:,}; use fewer, larger items"
        )
    return [encode(value, f"item {number}", MAX_ITEM) for number, value in enumerate(values, 1)]


def same_json(one: str | None, other: str | None) -> bool:
    """Of two that `encode` wrote, whatever the order of their keys."""
    if one == other or one is None or other is None or len(one) != len(other):
        return one == other
    return json.dumps(json.loads(one), sort_keys=True) == json.dumps(json.loads(other), sort_keys=True)


def _too_deep(value: Any, depth: int = 1) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return depth > MAX_DEPTH or any(_too_deep(part, depth + 1) for part in parts)
