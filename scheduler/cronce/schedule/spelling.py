"""Names of days and months as people write them."""

import re

from cronce.schedule.fields import MONTH_NAMES, WEEKDAY_NAMES


def _starts(names: tuple[str, ...]) -> str:
    return "|".join(name[:length] for name in names for length in range(len(name), 2, -1))


# Three letters or more: SEP, Sept, September; WED, Weds, Wednesdays.
MONTH_WORD = re.compile(f"(?<![a-z])(?:{_starts(MONTH_NAMES)})(?![a-z])", re.IGNORECASE)
WEEKDAY_WORD = re.compile(f"(?<![a-z])(?:{_starts(WEEKDAY_NAMES)})s?(?=L?(?![a-z]))", re.IGNORECASE)


def shorten_names(fields: list[str]) -> list[str]:
    """Five to seven fields, with three letters for each name."""
    month = 3 if len(fields) == 5 else 4
    words = {month: MONTH_WORD, month + 1: WEEKDAY_WORD}
    return [
        words[at].sub(lambda word: word[0][:3], text) if at in words else text
        for at, text in enumerate(fields)
    ]
