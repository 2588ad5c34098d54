"""A follower's parents, from the JSON that the node sends to variables that Linux accepts."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

Parents = dict[str, dict[str, Any]]
"""By job, the fields of `cronce.Parent`."""

# Linux refuses a variable of 128 KiB, with its name.
_LARGEST = 127 * 1024


class Told(NamedTuple):
    variables: dict[str, str]
    whole: bytes | None
    """The JSON of all the parents, if the variables lack some of it."""


def parse(parent: str | None, parents: str | None) -> Parents:
    """The node sends one or the other."""
    found = json.loads(parents or "{}")
    if parent and not found:
        only = json.loads(parent)
        found = {only["job"]: only}
    return {job: each | {"result": each.get("result")} for job, each in found.items()}


@lru_cache(maxsize=1)  # Every item of a fan-out has the same.
def tell(parent: str | None, parents: str | None) -> Told:
    if not (found := parse(parent, parents)):
        return Told({}, None)
    first = next(iter(found.values()))
    one, every = dict(first), {job: dict(each) for job, each in found.items()}
    texts = {"CRONCE_PARENT": _fitted(one, [one]), "CRONCE_PARENTS": _fitted(every, list(every.values()))}
    whole = None if texts["CRONCE_PARENTS"] and every == found else _compact(found)
    return Told({name: text.decode() for name, text in texts.items() if text}, whole)


def _fitted(value: object, parents: list[dict[str, Any]]) -> bytes | None:
    """The value's JSON, after taking from the parents within it what has no room. None if that is no help."""
    # With spaces where they fit, for scripts that grep for `"state": "failed"`.
    if len(text := _encoded(value, (", ", ": "))) <= _LARGEST or len(text := _compact(value)) <= _LARGEST:
        return text
    emptied: dict[str, Any] = {"payload": None, "failed_items": []}
    for name, nothing in emptied.items():
        for parent in parents:
            parent[name] = nothing
        if len(text := _compact(value)) <= _LARGEST:
            return text
    excess = len(text) - _LARGEST
    savings = [(len(_compact(parent["result"])) - len("null"), parent) for parent in parents]
    for saved, parent in sorted(savings, key=lambda pair: -pair[0]):
        parent["result"] = None
        if (excess := excess - saved) <= 0:
            return _compact(value)
    return None


def _compact(value: object) -> bytes:
    return _encoded(value, (",", ":"))


def _encoded(value: object, separators: tuple[str, str]) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=separators).encode(errors="backslashreplace")
