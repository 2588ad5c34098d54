"""The public surface of the Cronce that runs this: `python -m tests.upgrade.surface URL` prints it.

The URL is that of a node which has opened a release's database. Each part of the surface *offers* things,
to which a later release may add, and *needs* things of its user, which a later release may do without.
"""

import dataclasses
import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Literal, get_args, get_origin
from urllib.parse import quote

import httpx
import typer
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel
from typer.testing import CliRunner

import cronce
from cronce.cli.main import app
from cronce.config.models import ClusterSettings, JobKeys, PythonSettings

Part = tuple[str, Iterable[str], Iterable[str]]
"""Its name, what it offers and what it needs."""

_PLAIN = (str, int, float, bool)
_USERS_OWN = ("payload", "item")


def yaml_keys(name: str, model: type[BaseModel]) -> Iterator[Part]:
    fields = model.model_fields
    yield f"yaml {name}", fields, [key for key, field in fields.items() if field.is_required()]
    for key, field in fields.items():
        offers = [f"default {field.default!r}"] if isinstance(field.default, _PLAIN) else []
        for kind in _kinds(field.annotation):
            if get_origin(kind) is Literal:
                offers += [f"value {value}" for value in get_args(kind)]
            elif get_origin(kind) is None and inspect.isclass(kind) and issubclass(kind, BaseModel):
                yield from yaml_keys(f"{name}.{key}", kind)
        if offers:
            yield f"yaml {name}.{key}", offers, ()


def _kinds(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _kinds(argument)


def commands() -> Iterator[Part]:
    root = typer.main.get_command(app)
    for name, command in {"cronce": root, **root.commands}.items():
        offers, needs = [], []
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            names = [f"argument {arguments.index(each)}"] if each in arguments else each.opts
            default = each.default.value if isinstance(each.default, Enum) else each.default
            offers += [*names, *each.secondary_opts]
            offers += [f"{names[0]} from ${each.envvar}"] if each.envvar else []
            offers += [f"{names[0]} default {default!r}"] if isinstance(default, _PLAIN) else []
            offers += [f"{names[0]} repeats"] if each.multiple else []
            offers += [f"{names[0]} value {choice}" for choice in getattr(each.type, "choices", ())]
            needs += names[:1] if each.required else []
        yield f"command {name}", offers, needs


def json_fields() -> Iterator[Part]:
    def run(line: str):
        result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    day = "--from 2026-01-01T00:00:00 --to 2026-01-01T00:00:00"
    for line in (
        *("trigger dump", "trigger dump --wait", "enqueue mail", "enqueue mail --wait"),
        *(f"backfill tick {day}", f"backfill tick {day} --wait", "retry poison --set-aside --wait"),
        *("trigger statements --wait", "logs statements", "logs dump", "status", "why tick", "history"),
        *("nodes", "tasks", "next tick", "validate", "doctor"),
    ):
        yield f"json {line}", _paths(run(line)), ()


def _paths(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, list):
        yield f"{path}[]"
        for each in value:
            yield from _paths(each, f"{path}[]")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}"
            # Whether a row of a list has progress depends on the moment.
            if key not in _USERS_OWN and not (path and key == "progress"):
                yield from _paths(each, f"{path}.{key}")


def api_routes(site: httpx.Client) -> Iterator[Part]:
    document = site.get("/api/openapi.json").json()

    def shapes(schema: dict, path: str) -> Iterator[tuple[str, dict]]:
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        yield path, schema
        for choice in schema.get("anyOf", ()):
            yield from shapes(choice, path)
        if "items" in schema:
            yield from shapes(schema["items"], f"{path}[]")
        for key, each in schema.get("properties", {}).items():
            yield from shapes(each, f"{path}.{key}")

    def content(message: dict, path: str) -> list[tuple[str, dict]]:
        return list(shapes(message.get("content", {}).get("application/json", {}).get("schema", {}), path))

    for route, operations in document["paths"].items():
        for method, operation in operations.items():
            parameters = {f"{each['in']} {each['name']}": each for each in operation.get("parameters", ())}
            body = content(operation["requestBody"], "body") if "requestBody" in operation else []
            answers = [each for code, one in operation["responses"].items() for each in content(one, code)]
            offers = [f"operation {operation['operationId']}", *parameters]
            offers += [path for path, _ in body + answers]
            needs = [name for name, each in parameters.items() if each["required"]]
            needs += ["body"] if operation.get("requestBody", {}).get("required") else []
            needs += [f"{path}.{key}" for path, schema in body for key in schema.get("required", ())]
            yield f"http {method.upper()} {route}", offers, needs


def other_routes(site: httpx.Client) -> Iterator[Part]:
    examples = {
        "job": "tick",
        "run_id": quote(site.get("/api/runs").json()[0]["run_id"]),
        "task_id": site.get("/api/tasks", params={"job": "paused"}).json()[0]["task_id"],
    }
    pages = (
        "/",
        "/jobs/{job}",
        "/runs",
        "/runs/{run_id}",
        "/tasks/{task_id}",
        "/timeline",
        "/nodes",
        "/queues",
    )
    probes = [(method, route) for method in ("GET", "HEAD") for route in ("/healthz", "/readyz")]
    for method, route in [*(("GET", page) for page in (*pages, "/metrics")), *probes]:
        yield f"http {method} {route}", [str(site.request(method, route.format(**examples)).status_code)], ()


def metrics(site: httpx.Client) -> Iterator[Part]:
    for family in text_string_to_metric_families(site.get("/metrics").text):
        samples = [f"{sample.name}{{{','.join(sorted(sample.labels))}}}" for sample in family.samples]
        yield f"metric {family.name}", [family.type, *samples], ()


def python_names() -> Iterator[Part]:
    for name in cronce.__all__:
        thing = getattr(cronce, name)
        if not inspect.isclass(thing):
            yield f"python {name}", (), ()
            continue
        offers = [f"is a {base.__name__}" for base in thing.__mro__[1:-1]]
        if dataclasses.is_dataclass(thing):
            offers += [f"field {field.name}" for field in dataclasses.fields(thing)]
        yield f"python {name}", offers, ()
        for member, function in inspect.getmembers(thing, inspect.isfunction):
            if member in ("__init__", "__enter__", "__exit__", "__getitem__") or not member.startswith("_"):
                yield f"python {name}.{member}", *_signature(function)


def _signature(function) -> tuple[list[str], list[str]]:
    offers, needs = ["async" if inspect.iscoroutinefunction(function) else "blocking"], []
    for position, each in enumerate(list(inspect.signature(function).parameters.values())[1:]):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        offers += [f"{each.name} by name"] if each.kind != each.POSITIONAL_ONLY else []
        offers += [f"{each.name} at {position}"] if each.kind != each.KEYWORD_ONLY else []
        if each.default is each.empty:
            needs.append(each.name)
        elif each.default is None or isinstance(each.default, _PLAIN):
            offers.append(f"{each.name} default {each.default!r}")
    return offers, needs


def surface(url: str) -> dict[str, dict[str, list[str]]]:
    sections = {"cluster": ClusterSettings, "python": PythonSettings, "jobs.*": JobKeys}
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as site:
        parts = [part for name, model in sections.items() for part in yaml_keys(name, model)]
        parts += [*commands(), *json_fields(), *python_names()]
        parts += [*api_routes(site), *other_routes(site), *metrics(site)]
    return {
        name: {"offers": sorted(set(offers)), "needs": sorted(set(needs))} for name, offers, needs in parts
    }


if __name__ == "__main__":
    print(json.dumps(surface(sys.argv[1])))
