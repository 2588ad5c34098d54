"""What a run is told, and its two forms: environment variables and a `Context`.

Facts are JSON with the keys of `Context`. `payload`, `item` and `parent` stay JSON text on the way.
"""

import json
from datetime import datetime
from typing import Any

from cronce.context import Context, Parent

Facts = dict[str, Any]
FOLLOWS_FAILURE = "follows_failure"
"""One more key, which the supervisor takes out: it is for the choice of a worker, and not for the job."""

# Linux refuses a variable of 128 KiB.
_LARGE = 64 * 1024
VARIABLES = tuple(f"CRONCE_{name.upper()}" for name in Context.__dataclass_fields__)


def as_variables(facts: Facts) -> dict[str, str]:
    values = {name: str(value) for name, value in facts.items()}
    if "item" in facts and isinstance(item := json.loads(facts["item"]), str) and "\0" not in item:
        values["item"] = item
    if len(values.get("payload", "").encode()) > _LARGE:
        del values["payload"]
    if len(values.get("parent", "").encode()) > _LARGE:
        values["parent"] = json.dumps(json.loads(facts["parent"]) | {"payload": None})
    return {f"CRONCE_{name.upper()}": value for name, value in values.items()}


def as_context(facts: Facts) -> Context:
    values: Facts = facts | {"slot": datetime.fromisoformat(facts["slot"])}
    for name in ("payload", "item"):
        if name in facts:
            values[name] = json.loads(facts[name])
    if "parent" in facts:
        values["parent"] = Parent(**json.loads(facts["parent"]))
    return Context(**values)
