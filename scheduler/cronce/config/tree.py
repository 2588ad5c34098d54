"""YAML as dicts, lists and text that remember their lines.

Scalars stay text, so `no`, `0755` and `12:30` survive; the models give them types. The tree is built from
the parser's events, because its composer neither bounds aliases and depth nor refuses a repeated key.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from cronce.config.problems import InvalidConfig, Place, Problem

MAX_BYTES = 64 * 2**20
MAX_VALUES = 5_000_000
MAX_DEPTH = 50

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_BARE_SCHEDULE = re.compile(
    r"^(?P<lead>[ \t]*(?:-|schedule:|cron:)[ \t]+)"
    r"(?P<value>(?:@[a-z]|\*/|\*[ \t]+[0-9*])[^\r\n\"]*?)(?P<rest>(?:[ \t]+#.*)?[ \t]*\r?)$",
    re.MULTILINE,
)


class Bare(str):
    """A scalar without quotes. Where JSON's types apply, it may be a number, a boolean or null."""

    __slots__ = ()


def is_null(value: object) -> bool:
    return isinstance(value, Bare) and value in _NULLS


class Map(dict[str, Any]):
    __slots__ = ("places",)

    def __init__(self) -> None:
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place


class _Refused(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


def read_tree(path: Path, problems: list[Problem]) -> Any:
    """The file's content, or None when it is empty or too broken to read on."""
    name = str(path)
    try:
        text = _read_text(path)
        try:
            return _Builder(text, name).build(problems)
        except yaml.YAMLError:
            # Mend the commonest slip, so that the mistakes behind it are reported too.
            return _Builder(_quote_schedules(text, name, problems), name).build(problems)
    except _Refused as refusal:
        problems.append(Problem(Place(name, refusal.line), refusal.message))
    except yaml.YAMLError as error:
        problems.append(_syntax_problem(error, text, name))
    return None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _Refused(1, f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InvalidConfig([Problem(Place(str(path), 1), "the file is over 64 MiB; split it into a folder")])
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _Refused(
            line, f"the byte {data[error.start]:#x} is not UTF-8; save the file as UTF-8"
        ) from None


def _quote_schedules(text: str, name: str, problems: list[Problem]) -> str:
    lines = text.split("\n")
    job, job_indent = None, None
    for index, line in enumerate(lines):
        if heading := re.fullmatch(r"( *)([^\s#][^:]*):\s*(#.*)?", line):
            job_indent = job_indent or len(heading[1])
            if len(heading[1]) in (0, job_indent):
                job = heading[2].strip("\"'") if heading[1] else None
        if found := _BARE_SCHEDULE.match(line):
            value = found["value"]
            message = f'YAML gives {value[0]} a meaning of its own, so {value} needs quotes: "{value}"'
            problems.append(Problem(Place(name, index + 1), message, job))
            lines[index] = f'{found["lead"]}"{value}"{found["rest"]}'
    return "\n".join(lines)


def _syntax_problem(error: yaml.YAMLError, text: str, name: str) -> Problem:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, found.start()) + 1 if found else 1
        return Problem(Place(name, line), "it holds a control character; save the file as plain UTF-8")
    mark = error.problem_mark
    if error.context_mark and "quoted scalar" in (error.context or ""):
        mark = error.context_mark
    line_text = "".join(text.split("\n")[mark.line : mark.line + 1])
    if "\t" in line_text[: mark.column + 1]:
        fix = "indent with spaces, not tabs"
    elif "escape" in (error.problem or ""):
        fix = "use single quotes around text with backslashes"
    else:
        fix = "check the indentation, and quote values that hold ': ' or start with one of * @ % { [ `"
    # The line itself is not shown, since it may hold a secret.
    return Problem(
        Place(name, mark.line + 1), f"not valid YAML at column {mark.column + 1}: {error.problem}; {fix}"
    )


class _Builder:
    def __init__(self, text: str, name: str) -> None:
        self._next = _Loader(text).get_event
        self._name = name
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = 0
        self._characters = 0
        self._problems: list[Problem] = []

    def build(self, problems: list[Problem]) -> Any:
        tree = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, ())
                if is_null(value):
                    continue
                if tree is not None:
                    raise _Refused(_line(event), "a second YAML document; remove the --- or use another file")
                tree = value
        problems += self._problems
        return tree

    def _value(self, event: Any, path: tuple[str, ...]) -> Any:
        values, characters = self._values, self._characters
        value: Any
        if type(event) is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise _Refused(
                    _line(event), f"no anchor &{event.anchor} above; if it is text, put it in quotes"
                )
            value, size, length = self._anchors[event.anchor]
            self._grow(event, size, length)
            self._check_depth(event, len(path) + _depth(value) if size > MAX_DEPTH else 0)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _Refused(
                _line(event), f"the tag {event.tag} is not supported; if it is text, put it in quotes"
            )
        if type(event) is yaml.ScalarEvent:
            value = event.value if event.style or event.tag else Bare(event.value)
            self._grow(event, 1, len(value))
        else:
            self._check_depth(event, len(path))
            self._grow(event, 1, 0)
            value = self._map(path) if type(event) is yaml.MappingStartEvent else self._list(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._characters - characters
        return value

    def _grow(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > 2 * MAX_BYTES:
            raise _Refused(
                _line(event),
                f"with its aliases expanded, the file has over {MAX_VALUES:,} values or 128 MiB; nest fewer aliases",
            )

    def _check_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _Refused(_line(event), f"nested more than {MAX_DEPTH} levels deep; flatten it")

    def _list(self, path: tuple[str, ...]) -> list[Any]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, (*path, "")))
        return items

    def _map(self, path: tuple[str, ...]) -> Map:
        result, merged = Map(), []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, place = self._value(event, (*path, "")), Place(self._name, _line(event))
            if not isinstance(key, str):
                raise _Refused(place.line, "a key must be text; quote values that start with { or [")
            key = str(key)
            value = self._value(self._next(), (*path, key))
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(source, Map) for source in merged):
                    raise _Refused(place.line, "<< merges mappings; give it an alias of one")
            elif key in result:
                what = "job" if path == ("jobs",) else "key"
                message = (
                    f"duplicate {what} {key!r}, first on line {result.places[key].line}; rename or remove one"
                )
                self._problems.append(
                    Problem(place, message, path[1] if path[:1] == ("jobs",) and path[1:] else None)
                )
            else:
                result.put(key, value, place)
        for source in merged:
            for key in [key for key in source if key not in result]:
                result.put(key, source[key], source.places[key])
        return result


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _depth(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if children is None else 1 + max(map(_depth, children), default=0)
