"""YAML as dicts, lists and text that remember their lines.

Scalars stay text, so `no`, `0755` and `12:30` survive; the models give them types. The tree is built from
the parser's events, because its composer neither bounds aliases and depth nor refuses a repeated key.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cronce.config import limits
from cronce.config.extents import Document, Extent
from cronce.config.limits import Size
from cronce.config.problems import InvalidConfig, Place, Problem
from cronce.config.syntax import problem_at, quote_schedules, syntax_problem
from cronce.reading import Limits, TooLarge, Undecodable, read_text

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
# The value is left out of these messages: it may be a password that starts with the sign.
_QUOTE_IT = "if it is text, put it in quotes"


class Bare(str):
    """A scalar without quotes. Where JSON's types apply, it may be a number, a boolean or null."""

    __slots__ = ()


def is_null(value: object) -> bool:
    return isinstance(value, Bare) and value in _NULLS


class Map(dict[str, Any]):
    __slots__ = ("extents", "merged", "places")

    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        self.merged: tuple[str, ...] = ()
        """The keys that came through `<<`."""
        self.extents: dict[str, Extent] | None = None
        """Not within a job, where they are not worth the time."""

    def extent(self, key: str) -> Extent | None:
        return self.extents.get(key) if self.extents else None

    def take(self, key: str, source: "Map") -> None:
        self.put(key, source[key], source.places[key])
        if self.extents is not None and (extent := source.extent(key)):
            self.extents[key] = extent

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key] = value
        self.places[key] = place


class Entries(list[Any]):
    """A list that has the place of each entry. Only `after` and `include` are worth the memory."""

    __slots__ = ("places",)

    def __init__(self) -> None:
        self.places: list[Place] = []


class _Refused(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


def read_tree(path: Path, problems: list[Problem], size: Size | None = None) -> Any:
    """The file's content, or None when it is empty or too broken to read on.

    `size` adds up over the files of a folder. Beyond a limit, this raises `InvalidConfig` at once.
    """
    name, text, size = str(path), "", size or Size()
    try:
        text = _read_text(path)
        before = replace(size)
        try:
            return _Builder(text, name, size).build(problems)
        except yaml.YAMLError:
            mended, unquoted = quote_schedules(text, name)
            if not unquoted:
                raise
        problems += unquoted
        size.jobs, size.values, size.characters = before.jobs, before.values, before.characters
        return _Builder(mended, name, size).build(problems)
    except _Refused as refusal:
        problems.append(problem_at(text, Place(name, refusal.line), refusal.message))
    except yaml.YAMLError as error:
        problems.append(syntax_problem(error, text, name))
    return None


def check_size(text: str, name: str) -> None:
    """Raise `InvalidConfig` if this well-formed YAML is beyond the limits."""
    _Builder(text, name, Size()).build([])


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            # The parser skips a second byte order mark without counting it, which would shift each extent.
            return read_text(file, Limits(limits.MAX_BYTES)).removeprefix("\ufeff")
    except OSError as error:
        raise _Refused(1, f"cannot be read: {error.strerror}") from None
    except TooLarge as error:
        raise InvalidConfig(
            [Problem(Place(str(path), 1), f"the file {error}; split it into a folder")]
        ) from None
    except Undecodable as error:
        raise _Refused(error.line, f"{error}; save the file as UTF-8") from None


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    depth: int
    extent: tuple[int, int, int]


class _Builder:
    def __init__(self, text: str, name: str, size: Size) -> None:
        self._next = _Loader(text).get_event
        self._name = name
        self._document = Document(name, text)
        self._last: Any = None
        """The last event that has text. The end of a block has none, and lies where the next one starts."""
        self._size = size
        self._anchors: dict[str, _Anchored] = {}
        self._deepest = 0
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

    def _value(self, event: Any, path: tuple[str, ...], key_event: Any = None) -> Any:
        if type(event) is yaml.AliasEvent:
            if (anchored := self._anchors.get(str(event.anchor))) is None:
                raise _Refused(
                    _line(event),
                    f"a value that starts with * names an anchor, and none above has that name; {_QUOTE_IT}",
                )
            self._grow(event, anchored.values, anchored.characters)
            self._descend(event, len(path) + anchored.depth)
            self._document.note_alias(_start(event), anchored.extent)
            self._last = event
            return anchored.value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _Refused(
                _line(event), f"a value that starts with ! is a tag, and tags are not supported; {_QUOTE_IT}"
            )
        if not event.anchor:
            return self._content(event, path)
        values, characters, deepest = self._size.values, self._size.characters, self._deepest
        self._deepest = len(path)
        value = self._content(event, path)
        if isinstance(value, Bare) and not value:
            raise _Refused(
                _line(event), f"a value that starts with & is an anchor, here of nothing; {_QUOTE_IT}"
            )
        self._anchors[event.anchor] = _Anchored(
            value,
            self._size.values - values,
            self._size.characters - characters,
            self._deepest - len(path),
            self._since(key_event or event),
        )
        self._deepest = max(self._deepest, deepest)
        return value

    def _content(self, event: Any, path: tuple[str, ...]) -> Any:
        if type(event) is yaml.ScalarEvent:
            self._grow(event, 1, len(event.value))
            self._last = event
            return event.value if event.style or event.tag else Bare(event.value)
        self._grow(event, 1, 0)
        self._descend(event, len(path) + 1)
        read = self._map if type(event) is yaml.MappingStartEvent else self._list
        return read(path, event.flow_style)

    def _since(self, event: Any) -> tuple[int, int, int]:
        return _start(event), self._last.end_mark.index, _line(event)

    def _grow(self, event: Any, values: int, characters: int) -> None:
        self._size.values += values
        self._size.characters += characters
        if self._size.exceeded():
            message = f"with its aliases expanded, {limits.TOO_LARGE}; nest fewer aliases, or list less"
            raise InvalidConfig([Problem(Place(self._name, _line(event)), message)])

    def _descend(self, event: Any, depth: int) -> None:
        if depth > limits.MAX_DEPTH:
            raise _Refused(_line(event), f"nested more than {limits.MAX_DEPTH} levels deep; flatten it")
        self._deepest = max(self._deepest, depth)

    def _list(self, path: tuple[str, ...], is_flow: bool) -> list[Any]:
        items: list[Any] = Entries() if path[-1:] == ("after",) or path == ("include",) else []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, (*path, "")))
            if isinstance(items, Entries):
                items.places.append(Place(self._name, _line(event)))
            if len(items) > limits.MAX_LIST:
                raise _Refused(_line(event), f"a list of over {limits.MAX_LIST:,} entries; shorten it")
        if is_flow:
            self._last = event
        return items

    def _map(self, path: tuple[str, ...], is_flow: bool) -> Map:
        result, merged = Map(), []
        if len(path) < 2 or path[0] != "jobs" or path[1] == "<<":
            result.extents = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, place = self._value(event, (*path, "")), Place(self._name, _line(event))
            if not isinstance(key, str):
                raise _Refused(place.line, "a key must be text; quote values that start with { or [")
            is_merge, key = isinstance(key, Bare) and key == "<<", str(key)
            # A merged alias adds no level, so a long chain of merges is not deep.
            key_event, event = event, self._next()
            within = path if is_merge and type(event) is yaml.AliasEvent else (*path, key)
            value = self._value(event, within, key_event)
            if is_merge:
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(source, Map) for source in sources):
                    raise _Refused(place.line, "<< merges mappings; give it an alias of one")
                merged += sources
            elif key in result:
                job = (*path, key)[1] if path[:1] == ("jobs",) else None
                what = "job" if path == ("jobs",) else f"key {key[:80]!r}"
                message = f"duplicate {what}, first on line {result.places[key].line}; rename or remove one"
                self._problems.append(Problem(place, message, job))
            else:
                result.put(key, value, place)
                if result.extents is not None:
                    result.extents[key] = Extent(self._document, *self._since(key_event))
                if path == ("jobs",):
                    self._count_job(place)
        if is_flow:
            self._last = event
        written = len(result)
        for source in merged:
            for key in [key for key in source if key not in result]:
                result.take(key, source)
        if merged:
            result.merged = tuple(result)[written:]
        return result

    def _count_job(self, place: Place) -> None:
        self._size.jobs += 1
        if self._size.jobs > limits.MAX_JOBS:
            raise InvalidConfig([Problem(place, limits.TOO_MANY_JOBS)])


def _start(event: Any) -> int:
    return int(event.start_mark.index)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
