"""Rules that span several keys of a job."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from cronce.config.values import exit_code
from cronce.config.variables import Unknown
from cronce.schedule.cron import DIALECTS, parse_cron
from cronce.schedule.fields import ScheduleError, WrongFieldCount

ACTIONS = ("command", "call", "http")
MAX_NAME = 128
_CONFLICTS = (
    ("every", "schedule", "keep one of them"),
    ("after", "schedule", "a follower runs when its parent ends, so remove one"),
    ("after", "every", "a follower runs when its parent ends, so remove one"),
    ("batch", "for_each", "items are handed over one by one, so remove `batch`"),
    ("batch", "lock", "messages take the lock one by one, so remove `batch`"),
)
_ALLOW = "overlap: allow"
# These depend on the values too.
_CLASHES = (
    ("each_node", "for_each", "its items are the nodes, so remove one"),
    ("each_node", "batch", "each run goes to every node, so remove `batch`"),
    ("each_node", _ALLOW, "its runs go one at a time, so choose another `overlap`"),
    (_ALLOW, "for_each", "a fan-out's runs go one at a time, so choose another `overlap`"),
    (_ALLOW, "lock", "a lock admits one run at a time, so remove it or choose another `overlap`"),
    (_ALLOW, "same_node", "runs that overlap go to any node, so remove it or choose another `overlap`"),
)
_TRUE = ("true", "yes", "on", "t", "y", "1")
_NEEDS = {
    "starting": "every",
    "args": "call",
    "worker": "call",
    "when": "after",
    "same_node": "after",
    "stdin": "command",
    "shell": "command",
    "exit_codes": "command",
}
_ALSO_FOR_LISTING = ("shell", "worker")


def name_mistake(name: str) -> str | None:
    # Marks belong to the letters of many scripts, but are not `\w`.
    letters = (
        name if name.isascii() else "".join("a" if unicodedata.category(c)[0] == "M" else c for c in name)
    )
    if len(name) > MAX_NAME or not re.fullmatch(r"\w[\w.: -]*(?<! )", letters):
        return (
            f"a job's name is up to {MAX_NAME} letters, digits, spaces and _ - . : "
            "and starts with a letter or digit; rename it"
        )
    return None


def key_mistakes(keys: Mapping[str, Any], own: Mapping[str, Any]) -> Iterator[tuple[str | None, str]]:
    """Pairs of the key to blame and the message. `own` is the job without the defaults."""
    actions = [key for key in ACTIONS if key in keys]
    if not actions:
        yield None, "nothing to run; add one of `command`, `call` and `http`"
    elif len(actions) > 1:
        yield actions[1], f"it has both `{actions[0]}` and `{actions[1]}`; keep one"
    for key, other, fix in _CONFLICTS:
        if key in keys and other in keys and (key, keys[key]) != ("batch", "1"):
            yield key, f"`{key}` does not go with `{other}`; {fix}"
    for key, needed in _NEEDS.items():
        lists = key in _ALSO_FOR_LISTING and "for_each" in keys
        if key in own and key in keys and needed not in keys and not lists:
            yield key, f"`{key}` has no effect without `{needed}`; add that, or remove it"


def clashes(filled: Mapping[str, Any], own: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Pairs of the key to blame, which is the job's own if it can be, and the message."""
    if "each_node" not in filled and "overlap" not in filled:
        return
    holds = {
        "each_node": str(filled.get("each_node")).lower() in _TRUE,
        _ALLOW: str(filled.get("overlap")).lower() == "allow",
        "batch": filled.get("batch", "1") != "1",
        "for_each": "for_each" in filled,
        "lock": "lock" in filled,
        "same_node": "after" in filled and str(filled.get("same_node")).lower() in _TRUE,
    }
    for one, other, fix in _CLASHES:
        if holds[one] and holds[other]:
            key, other_key = one.partition(":")[0], other.partition(":")[0]
            yield key if key in own else other_key, f"`{one}` does not go with `{other}`; {fix}"


def repeated_codes(exit_codes: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Pairs of the entry to blame and the message. To YAML, 1 and 01 are two keys."""
    first: dict[int, str] = {}
    for text in exit_codes:
        if (code := exit_code(text)) is not None and first.setdefault(code, text) != text:
            yield text, f"exit_codes {text[:80]!r}: the code {code} is given twice; remove one"


def schedule_findings(schedule: Any, dialect: Any) -> Iterator[tuple[bool, str]]:
    """Pairs of whether it is a mistake (or only a warning) and the message."""
    dialect = dialect.lower() if isinstance(dialect, str) and dialect.lower() in DIALECTS else None
    for expression in schedule if isinstance(schedule, list) else [schedule]:
        if isinstance(expression, str) and not isinstance(expression, Unknown):
            try:
                for warning in parse_cron(str(expression), dialect).warnings:
                    yield False, f"schedule {expression!r}: {warning}"
            except ScheduleError as error:
                split = (
                    isinstance(schedule, list)
                    and len(expression.split()) < 5
                    and isinstance(error, WrongFieldCount)
                )
                hint = ". Inside [ ], quote an expression that holds a comma" if split else ""
                yield True, f"schedule {expression[:80]!r}: {error}{hint}"
