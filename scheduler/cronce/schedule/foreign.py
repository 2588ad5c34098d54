"""Other schedulers' forms, and how to write each here."""

import re
from collections.abc import Callable

from cronce.schedule.spelling import WEEKDAY_WORD
from cronce.schedule.zones import is_zone

_LONGEST = 200
_USE_EVERY = "for an interval, use the `every` key, as in `every: {}`"
_ZONE_BEFORE = re.compile(r"(?:CRON_)?TZ ?= ?(?P<zone>[^ ;]+);? ?(?P<rest>.*)", re.IGNORECASE)
_ZONE_AFTER = re.compile(r"(?P<rest>.+) (?:(?:CRON_)?TZ=)?(?P<zone>\S+)", re.IGNORECASE)
_CRON = re.compile(r"cron ?\((.*)\)", re.IGNORECASE)
_INTERVAL = re.compile(
    r"(?:rate ?\( ?|@?every )?([0-9]+) ?((?:second|sec|minute|min|hour|day|week)s?|(?-i:[smhdw])) ?\)?",
    re.IGNORECASE,
)
_AT = re.compile(r"at ?\( ?([0-9]{4})-([0-9]+)-([0-9]+)T([0-9]+):([0-9]+):([0-9]+) ?\)", re.IGNORECASE)


def translation(expression: str, dialect: str | None, is_valid: Callable[[str], bool]) -> str | None:
    """For an expression that was refused: the fix, if it is in a form that another scheduler reads."""
    text = " ".join(expression.split())
    if len(text) > _LONGEST:
        return None
    found = _ZONE_BEFORE.fullmatch(text)
    if found or ((found := _ZONE_AFTER.fullmatch(text)) and is_zone(found["zone"])):
        zone = found["zone"].strip("\"'")
        rest = f', and keep only "{found["rest"]}" here' if found["rest"] else ""
        return f"the zone does not go in the expression; set `timezone` to {zone}{rest}"
    if found := _INTERVAL.fullmatch(text):
        return _USE_EVERY.format(found[1] + found[2][0].lower())
    if found := re.fullmatch(r"@every ((?:[0-9]+[hms])+)", text):
        return _USE_EVERY.format(found[1])
    if re.match(r"rate ?\(|@?every\b", text, re.IGNORECASE):
        return _USE_EVERY.format("5m")
    if text.isalpha() and is_valid(f"@{text}"):
        return f'an alias starts with @; write "@{text.lower()}"'
    undo = ", without `dialect`" if dialect in ("unix", "spring") else ""
    if found := _AT.fullmatch(text):
        fields = [str(int(number)) for number in reversed(found.groups())]
        return f'a single time takes seven fields; write "{" ".join(fields[:5])} ? {fields[5]}"{undo}'
    wrapped = _CRON.fullmatch(text)
    fields = (wrapped[1] if wrapped else text).split()
    if len(fields) == 6 and (wrapped or _ends_in_a_year(fields, is_valid)):
        return (
            "it is in AWS EventBridge's form, with the year last, but here six fields start with the second; "
            f'write the seven fields "0 {" ".join(fields)}"{undo}'
        )
    return f'leave out cron( ), and write "{" ".join(fields)}"' if wrapped else None


def _ends_in_a_year(fields: list[str], is_valid: Callable[[str], bool]) -> bool:
    # Read with the second first, these would be the hour and the month.
    if "?" in (fields[2], fields[4]):
        return bool(re.fullmatch(r"\*(?:/[0-9]+)?|[0-9]{4}.*", fields[5]))
    has_signs = WEEKDAY_WORD.match(fields[4]) or re.match("[0-9]{4}", fields[5])
    return bool(has_signs) and is_valid(f"0 {' '.join(fields)}")
