"""A fan-out's items, and payloads: JSON text of bounded size."""

import json
from typing import Any

from cronce.errors import UsageError

MAX_PAYLOAD = 256 * 1024
MAX_ITEM = 16 * 1024
MAX_ITEMS = 1_000_000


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
    return text


def encode_items(values: list[Any]) -> list[str]:
    if len(values) > MAX_ITEMS:
        raise UsageError(
            f"{len(values):,} items are over the limit of {MAX_ITEMS:,}; use fewer, larger items"
        )
    return [encode(value, f"item {number}", MAX_ITEM) for number, value in enumerate(values, 1)]
