"""A crontab's lines, read as cron reads them."""

import re
from dataclasses import dataclass

from cronce.schedule.cron import parse_cron
from cronce.schedule.fields import DAY, HOUR, MINUTE, MONTH, WEEKDAY, ScheduleError
from cronce.schedule.spelling import MONTH_WORD, WEEKDAY_WORD

FIELDS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY["unix"])
_WEEKDAYS = "|".join(WEEKDAY["unix"].names)
NAME_IN_FIELD = re.compile(f"{MONTH_WORD.pattern}|{WEEKDAY_WORD.pattern}", re.IGNORECASE)
_SIXTH_FIELD = re.compile(rf"(?:[*?0-9]|{_WEEKDAYS})(?:[*?0-9,/#L-]|{_WEEKDAYS})*")
_ASSIGNMENT = re.compile(r"""("[^"=]+"|'[^'=]+'|[^\s="'][^\s=]*)[ \t]*=(.*)""")
_BLANKS = re.compile(r"[ \t]+")
_LONGEST_VARIABLE_NAME = 200


@dataclass(frozen=True)
class Comment:
    """Or a blank line."""

    text: str


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str
    quoted: bool


@dataclass(frozen=True)
class Entry:
    schedule: str
    user: str | None
    options: str
    """cronie's and the BSDs' flags between the time and the command."""
    written: str
    """The command and its input, before `%` and backslashes are dealt with."""
    command: str
    stdin: str


class BadLine(Exception):
    """The message quotes time fields only, since any other word may be a secret."""


def parse_line(text: str, system: bool) -> Comment | Assignment | Entry:
    text = text.lstrip(" \t")
    if not text.strip() or text.startswith("#"):
        return Comment(text.rstrip())
    if re.search("[\0\udc80-\udcff]", text):
        raise BadLine("it holds a byte that is not UTF-8 text; save the file as UTF-8")
    if found := _ASSIGNMENT.fullmatch(text):
        return _assignment(found[1], found[2].strip(" \t"))
    # To cronie, a leading dash means "do not log".
    return _entry(text.removeprefix("-"), system)


def _assignment(name: str, value: str) -> Assignment:
    name = name[1:-1] if name[0] in "\"'" else name
    if len(name) > _LONGEST_VARIABLE_NAME or not name.isprintable():
        raise BadLine("the variable's name is too long or holds an invisible character; rename it")
    if not value.startswith(('"', "'")):
        return Assignment(name, value, quoted=False)
    if value.find(value[0], 1) != len(value) - 1:
        raise BadLine("a value that starts with a quote must end at the matching one; mend the quotes")
    return Assignment(name, value[1:-1], quoted=True)


def _entry(text: str, system: bool) -> Entry:
    schedule, rest = _take_schedule(text)
    if _SIXTH_FIELD.fullmatch(_first_word(rest)[0]):
        raise BadLine(
            "it has more than cron's five time fields; write the job by hand, where six or seven work"
        )
    try:
        parse_cron(schedule)
    except ScheduleError as error:
        raise BadLine(f"schedule {schedule[:80]!r}: {error}") from None
    user = None
    if system:
        user, rest = _first_word(rest)
        if not rest.strip() or not re.fullmatch(r"\w[\w.@-]*\$?", user):
            raise BadLine(
                "a system crontab needs a user and then a command after the time; add what is missing"
            )
    options = found[0] if (found := re.match(r"(?:-[nqs]+[ \t]+)+", rest)) else ""
    written = rest.removeprefix(options)
    command, stdin = _split_input(written)
    if not command.strip():
        raise BadLine("there is no command after the time; add one")
    return Entry(schedule, user, " ".join(options.split()), written, command, stdin)


def _first_word(text: str) -> tuple[str, str]:
    word, rest = [*_BLANKS.split(text, maxsplit=1), ""][:2]
    return word, rest


def _take_schedule(text: str) -> tuple[str, str]:
    if re.match(r"@[A-Za-z_]{1,12}(?:[ \t]|$)", text):
        return _first_word(text)
    fields: list[str] = []
    for field in FIELDS:
        word, text = _first_word(text)
        if not word or not re.fullmatch(r"[0-9*?,/#~LWH-]*", NAME_IN_FIELD.sub("", word)):
            if not fields:
                raise BadLine(
                    "it is neither NAME=value nor a time and a command; mend it, or start it with #"
                )
            names = f", or {field.names[0]} to {field.names[-1]}" if field.names else ""
            raise BadLine(
                f"after {' '.join(fields)[:80]!r} should come the {field.name} "
                f"({field.low} to {field.high}{names}); write five time fields, then the command"
            )
        fields.append(word)
    return " ".join(fields), text


def _split_input(written: str) -> tuple[str, str]:
    """The first `%` ends the command. The others are line breaks in its standard input."""
    end = next((m.start() for m in re.finditer(r"\\.|%", written) if m[0] == "%"), len(written))
    command = re.sub(r"\\([\\%])", r"\1", written[:end])
    stdin = re.sub(r"\\?%", lambda found: "\n" if found[0] == "%" else "%", written[end + 1 :])
    # A blank after a backslash is an argument.
    if not (trimmed := command.rstrip(" \t")).endswith("\\"):
        command = trimmed
    return command, stdin if not stdin or stdin.endswith("\n") else stdin + "\n"
