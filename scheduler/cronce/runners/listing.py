"""A fan-out's items from `for_each`, as JSON text."""

import json

from cronce.config.models import ForEach
from cronce.payloads import encode_items


def list_items(source: ForEach, result: str | None) -> list[str]:
    """`result` is what the source's command printed, or its function returned."""
    if source.shards:
        return [str(shard) for shard in range(source.shards)]
    if source.command:
        lines = (line.removesuffix("\r") for line in (result or "").split("\n"))
        return encode_items([line for line in lines if line.strip()])
    return encode_items(json.loads(result) if source.call and result else source.items or [])
