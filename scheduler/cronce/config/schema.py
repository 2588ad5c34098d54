"""A JSON Schema of the YAML, from the models.

Pydantic's own would describe values once they are read. An editor sees them as they are typed: `5m` for a
number of seconds, one value for a list, `0755` as a number where we want text, and `${NAME}` anywhere.
"""

import inspect
import json
from collections.abc import Iterable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from cronce.config import models
from cronce.config.checks import MAX_NAME
from cronce.config.descriptions import OF_KEYS
from cronce.config.values import Form, Listed

Schema = dict[str, Any]


def _any_case(pattern: str) -> Schema:
    """JSON Schema has no flag for it."""
    either = "".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else c for c in pattern)
    return {"type": "string", "pattern": f"^ *({either}) *$"}


def _one_of(*choices: Schema) -> Schema:
    flat = [
        each for choice in choices for each in (choice["anyOf"] if set(choice) == {"anyOf"} else [choice])
    ]
    return {"anyOf": [each for number, each in enumerate(flat) if each not in flat[:number]]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _mapping(properties: Schema, **more: Any) -> Schema:
    # Not every editor resolves a merge before it checks.
    closed = {"patternProperties": {"^<<$": {}}, "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed, **more}


_NULL, _TEXT, _VARIABLE = {"type": "null"}, _ref("text"), _ref("variable")
_NUMBER = r"[0-9]+(\.[0-9]+)?"
_SHARED: dict[str, Schema] = {
    "text": {"type": ["string", "number", "boolean", "null"]},
    "variable": {"type": "string", "pattern": r"\$\{[A-Za-z_]"},
    "boolean": _one_of(
        {"type": "boolean"}, {"enum": [0, 1]}, _any_case("true|false|yes|no|on|off|[01]|t|f|y|n"), _VARIABLE
    ),
    "duration": _one_of(
        {"type": "number", "minimum": 0}, _any_case(f"{_NUMBER}|({_NUMBER} ?(ms|w|d|h|m|s) ?)+"), _VARIABLE
    ),
}
_FORMS = {
    Form.DURATION: _ref("duration"),
    Form.DURATION_OR_AUTO: _one_of({"enum": ["auto"]}, _any_case("auto"), _ref("duration")),
    Form.SIZE: _one_of(_any_case(f"{_NUMBER} ?((k|m|g)i?)?b"), _VARIABLE),
    Form.RATE: _one_of(_any_case("[0-9]+ *(/|per ) *(s|sec|second|m|min|minute|h|hr|hour)"), _VARIABLE),
    Form.URL: _one_of({"type": "string", "pattern": "^ *[Hh][Tt][Tt][Pp][Ss]?://"}, _VARIABLE),
    Form.TARGET: _one_of({"type": "string", "pattern": "^[^: /]+:[^: /]+$"}, _VARIABLE),
    Form.COMMAND: _one_of(_TEXT, {"type": "array", "items": _TEXT, "minItems": 1}),
    Form.NAMES: _one_of(_TEXT, {"type": "array", "items": _TEXT, "minItems": 1}),
    Form.EXIT_CODE: {"pattern": "^0*(1?[0-9]?[0-9]|2[0-4][0-9]|25[0-5])$"},
    Form.DAYS: _one_of(
        _TEXT,
        _mapping({"holidays": _TEXT}, required=["holidays"]),
        _mapping({"from": _TEXT, "to": _TEXT}, required=["from", "to"]),
    ),
}
_BOUNDS = {"ge": "minimum", "le": "maximum", "min_length": "minLength", "max_length": "maxLength"}
# The key whose value may be written in place of the whole mapping.
_SHORT_FOR = {models.Http: "url", models.ForEach: "items"}
_EXACTLY_ONE_KEY = (models.ForEach, models.Secret)
# With defaults, these may be left out, or be removed by null.
_INHERITED = {"notify.to"}
_REMOVABLE_IN = (models.JobKeys, models.OutputKeys, models.Limits)
_REMOVABLE = {"notify.events", "notify.output"}


def schema_text() -> str:
    return json.dumps(json_schema(), indent=2) + "\n"


def json_schema() -> Schema:
    """For any file of a configuration, so no top-level key is required."""
    job = _ref("job")
    top = {
        "mongo_uri": _TEXT,
        "cluster": _section(models.ClusterSettings, "cluster."),
        "python": _section(models.PythonSettings, "python."),
        "include": _listed(_TEXT),
        "defaults": job,
        "jobs": {"type": "object", "propertyNames": {"maxLength": MAX_NAME}, "additionalProperties": job},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Cronce configuration",
        **_mapping({key: _described(key, _or_null(each)) for key, each in top.items()}),
        "type": ["object", "null"],
        "patternProperties": {"^x-": {"description": "Ignored: a place for anchors."}, "^<<$": {}},
        "definitions": {"job": _or_null(_section(models.JobKeys, "")), **_SHARED},
    }


def _or_null(schema: Schema) -> Schema:
    """As a second type where it can be, since an editor then names the mistake inside."""
    if schema.get("type") == "object":
        return schema | {"type": ["object", "null"]}
    return schema if schema in (_TEXT, _ref("job")) else _one_of(schema, _NULL)


def _described(path: str, schema: Schema) -> Schema:
    # Whatever stands beside a $ref is ignored.
    return {"description": OF_KEYS[path], **({"allOf": [schema]} if "$ref" in schema else schema)}


def _section(model: type[models.Section], prefix: str) -> Schema:
    properties, required, short = {}, [], None
    for key, field in model.model_fields.items():
        path = prefix + key
        schema = _value(field.annotation, field.metadata, path)
        if key == _SHORT_FOR.get(model):
            short = schema
        if model in _REMOVABLE_IN or path in _REMOVABLE:
            schema = _or_null(schema)
        properties[key] = _described(path, schema) | _default(field)
        if field.is_required() and path not in _INHERITED:
            required.append(key)
    whole = _mapping(properties) | ({"required": required} if required else {})
    if model in _EXACTLY_ONE_KEY:
        whole |= {"minProperties": 1, "maxProperties": 1}
    return _one_of(short, whole) if short else whole


def _default(field: FieldInfo) -> Schema:
    is_as_typed = isinstance(field.default, str | int | float) and Form.DURATION not in field.metadata
    return {"default": field.default} if is_as_typed and field.default != "" else {}


def _value(kind: Any, notes: Sequence[Any], path: str) -> Schema:
    origin, parts = get_origin(kind), get_args(kind)
    if form := next((note for note in notes if isinstance(note, Form)), None):
        return _FORMS[form]
    if origin is Annotated:
        return _value(parts[0], [*notes, *parts[1:]], path)
    if origin in (Union, UnionType):
        (only,) = (part for part in parts if part is not NoneType)
        return _value(only, notes, path)
    if origin is Literal:
        return _one_of({"enum": list(parts)}, _any_case("|".join(parts)), _VARIABLE)
    if origin in (tuple, list):
        item = _value(parts[0], (), path)
        return _listed(item) if Listed in notes else {"type": "array", "items": item}
    if origin is dict:
        names, entry = _value(parts[0], (), path), _value(parts[1], (), path)
        result = {"type": "object", "additionalProperties": _or_null(entry) if path == "secrets" else entry}
        return result if names == _TEXT else result | {"propertyNames": _one_of(names, {"const": "<<"})}
    if kind is not Any and inspect.isclass(kind) and issubclass(kind, models.Section):
        return _section(kind, f"{path}.")
    return _plain(kind, notes)


def _plain(kind: Any, notes: Sequence[Any]) -> Schema:
    bounds = dict(_bounds(notes))
    whole = {"type": "string", "pattern": r"^ *\+?[0-9_]+(\.0+)? *$"}
    number = {"type": "string", "pattern": r"^ *\+?[0-9_.]+([Ee][-+]?[0-9]+)? *$"}
    schemas: dict[Any, Schema] = {
        Any: {},
        bool: _ref("boolean"),
        str: _SHARED["text"] | bounds if bounds else _TEXT,
        int: _one_of({"type": "integer", **bounds}, whole, _VARIABLE),
        float: _one_of({"type": "number", **bounds}, number, _VARIABLE),
    }
    return schemas[kind]


def _bounds(notes: Iterable[Any]) -> Iterable[tuple[str, int]]:
    for note in notes:
        if isinstance(note, FieldInfo):
            yield from _bounds(note.metadata)
        else:
            yield from (
                (theirs, getattr(note, ours)) for ours, theirs in _BOUNDS.items() if hasattr(note, ours)
            )


def _listed(item: Schema) -> Schema:
    return _one_of(item, {"type": "array", "items": item})
