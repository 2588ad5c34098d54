"""Rules that span several keys, or several jobs."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from cronce.schedule.cron import DIALECTS, parse_cron
from cronce.schedule.fields import ScheduleError, WrongFieldCount
from cronce.text import did_you_mean

ACTIONS = ("command", "call", "http")
MAX_NAME = 128
# A suggestion compares the name with every job's.
_MOST_COMPARISONS = 100_000
_CONFLICTS = (
    ("every", "schedule", "keep one of them"),
    ("after", "schedule", "a follower runs when its parent ends, so remove one"),
    ("after", "every", "a follower runs when its parent ends, so remove one"),
    ("batch", "for_each", "items are handed over one by one, so remove `batch`"),
    ("batch", "lock", "messages take the lock one by one, so remove `batch`"),
)
_NEEDS = {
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


def schedule_findings(schedule: Any, dialect: Any) -> Iterator[tuple[bool, str]]:
    """Pairs of whether it is a mistake (or only a warning) and the message."""
    dialect = dialect.lower() if isinstance(dialect, str) and dialect.lower() in DIALECTS else None
    for expression in schedule if isinstance(schedule, list) else [schedule]:
        if isinstance(expression, str):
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


def after_mistakes(parents: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    """Pairs of job and message, for unknown parents and cycles."""
    done: set[str] = set()
    compared = 0
    for name, parent in parents.items():
        if parent is not None and parent not in parents:
            compared += len(parents)
            hint = did_you_mean(parent[:MAX_NAME], parents) if compared <= _MOST_COMPARISONS else ""
            yield name, f"after {parent[:MAX_NAME]!r}: no such job.{hint or ' Name one under `jobs`.'}"
        chain: dict[str, int] = {}
        link: str | None = name
        while link is not None and link in parents and link not in done and link not in chain:
            chain[link] = len(chain)
            link = parents[link]
        if link in chain:
            members = list(chain)[chain[link] :]
            cycle = " -> ".join([*members[:10], *["..."] * (len(members) > 10), link])
            yield link, f"`after` forms a cycle ({cycle}), so none of them would start; remove one link"
        done.update(chain)
