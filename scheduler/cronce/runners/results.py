"""From any value to a result: JSON text of bounded size, at a bounded cost.

Release 1 ignored what a function returned, so it may be anything. None of its own methods is called.
"""

import json
import math
from collections import OrderedDict
from typing import Any

from cronce.payloads import MAX_DEPTH, MAX_RESULT

TOO_LARGE = f"it is over {MAX_RESULT // 1024} KiB; store the data elsewhere, and give its id"
TOO_DEEP = f"it is nested over {MAX_DEPTH} levels deep, or contains itself; flatten it"
# By default, Python reads no number of over 4,300 digits.
_MOST_BITS = 14_000
LONG_NUMBER = "it has a number with thousands of digits; give that as text"
_CONTAINERS = (dict, list, tuple)
_USE_JSON = "use dicts, lists, text, numbers and booleans, or return None"


class Dropped(Exception):
    """The message says why, and what to do."""


def encode_result(value: object) -> str | None:
    if value is None:
        return None
    try:
        text = json.dumps(_Copier().copy(value, 1), ensure_ascii=False, separators=(",", ":"))
        size = len(text.encode())
    except Dropped:
        raise
    except UnicodeEncodeError:
        raise Dropped("it has text with a lone surrogate, which is not Unicode; replace that") from None
    except Exception as error:  # Another thread may be changing it, say.
        raise Dropped(f"reading it raised {type(error).__name__}; return a plain copy") from None
    if size > MAX_RESULT:
        raise Dropped(TOO_LARGE)
    return text


class _Copier:
    """Copies into the built-in types, and gives up as soon as the JSON is sure to be too large."""

    def __init__(self) -> None:
        self._room = MAX_RESULT

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)  # `isinstance` would ask for `__class__`, which wakes a lazy object.
        if not issubclass(kind, _CONTAINERS):
            return self._scalar(value, "has" if depth > 1 else "is")
        if depth > MAX_DEPTH:
            raise Dropped(TOO_DEEP)
        if issubclass(kind, dict):
            return self._object(value, depth)
        base: Any = list if issubclass(kind, list) else tuple
        self._take(base.__len__(value) + 1)
        return [self.copy(part, depth + 1) for part in base.__iter__(value)]

    def _object(self, value: Any, depth: int) -> dict[str, Any]:
        self._take(2 * dict.__len__(value) + 1)
        base: Any = OrderedDict if issubclass(type(value), OrderedDict) else dict
        copied = {}
        for key, part in base.items(value):
            # Numbers, booleans and None become text, as in a payload.
            name = self._scalar(key, "has as a key")
            if (name := name if isinstance(name, str) else json.dumps(name)) in copied:
                raise Dropped(f"two of its keys are {name[:40]!r} as text; use only text for keys")
            copied[name] = self.copy(part, depth + 1)
        return copied

    def _scalar(self, value: Any, role: str) -> Any:
        kind = type(value)
        if issubclass(kind, str):
            self._take(str.__len__(value) + 2)
            return str.__str__(value)
        if value is None or kind is bool:
            self._take(4)
            return value
        if issubclass(kind, int):
            if (bits := int.bit_length(value)) > _MOST_BITS:
                raise Dropped(LONG_NUMBER)
            self._take(bits // 4 or 1)
            return int.__int__(value)
        if issubclass(kind, float):
            if not math.isfinite(number := float.__float__(value)):
                raise Dropped("it has NaN or an infinity, which is not JSON; use null or text for that")
            self._take(3)
            return number
        raise Dropped(f"it {role} a value of type {kind.__name__[:80]}, which is not JSON; {_USE_JSON}")

    def _take(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise Dropped(TOO_LARGE)
