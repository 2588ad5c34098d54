"""Pydantic's findings, retold with the place, the value and the fix."""

from collections.abc import Collection

from pydantic_core import ErrorDetails

from cronce.config import models
from cronce.config.problems import Place
from cronce.config.tree import Entries, Map
from cronce.text import did_you_mean

# What other schedulers call our keys.
_SYNONYMS = {
    "schedule": ("cron", "crontab", "cron_expression", "expression", "spec", "at", "trigger"),
    "every": ("interval", "period", "frequency"),
    "starting": ("start", "start_date", "start_at", "start_time", "starts", "starts_at", "anchor", "from"),
    "exit_codes": ("success_codes", "successexitstatus", "skip_on_exit_code", "exit_status"),
    "each_node": ("all_nodes", "every_node", "each_host", "per_node", "broadcast"),
    "env": ("environment", "envs", "variables", "vars"),
    "command": ("cmd", "run", "script", "exec", "entrypoint"),
    "call": ("func", "function", "task", "handler", "callable"),
    "args": ("kwargs", "params", "arguments"),
    "http": ("url", "webhook"),
    "cwd": ("dir", "workdir", "working_dir", "working_directory", "workingdir", "directory"),
    "timezone": ("tz", "zone"),
    "retries": ("retry", "max_retries", "attempts", "max_attempts", "backofflimit"),
    "timeout": ("executiontimeout", "activedeadlineseconds", "time_limit"),
    "overlap": ("concurrencypolicy", "concurrency_policy", "max_instances", "no_overlap"),
    "catchup_window": ("misfire_grace_time", "startingdeadlineseconds"),
    "enabled": ("disabled", "suspend", "active"),
    "run_on": ("tags", "nodes", "hosts", "nodeselector"),
    "after": ("depends_on", "needs", "depends"),
    "max_parallel": ("concurrency", "parallelism"),
    "notify": ("mailto", "alerts", "on_failure", "onfailure"),
    "limits": ("resources", "memory", "memory_limit", "mem_limit", "memorymax", "nice"),
    "memory": ("mem", "ram", "rss", "max_memory", "memorymax"),
    "output": ("log", "logs", "logging", "stdout"),
    "keep": ("size", "max", "max_size", "limit"),
    "ping": ("healthcheck", "healthchecks", "heartbeat", "ping_url"),
    "file": ("path", "from_file"),
    "include": ("import", "imports", "extends"),
    "jobs": ("tasks", "crons", "schedules"),
    "mongo_uri": ("mongo", "mongodb", "uri", "database"),
}
_NESTED: dict[str, type[models.Section]] = {
    "http": models.Http,
    "for_each": models.ForEach,
    "notify": models.Notify,
    "output": models.OutputKeys,
    "limits": models.Limits,
}
_MAY_BE_SECRET = {
    *("env", "headers", "body", "to", "url", "http", "notify", "stdin", "args", "command"),
    *("secrets", "ping"),
}
_HARMLESS = (["http", "method"], ["notify", "events"], ["notify", "output"])
_SHAPES = {
    "http": "must be a URL, or a mapping with `url`",
    "for_each": "must be a list, or a mapping with one of `command`, `call` and `shards`",
    "notify": "must be a mapping; put the URL under `to`",
    "secrets": "must say where the value is, as {file: /run/secrets/db} or {env: NAME}, and not hold it",
    "output": "must be a mapping, as in {keep: 10MB, forward: true}",
    "limits": "must be a mapping, as in {memory: 200MB, nice: 19}",
}
_MAPPINGS = {
    "exit_codes": "must be a mapping, as in {24: succeed, 1: skip, 2: fail}",
    "secrets": "must be a mapping of names, as in {DB_PASSWORD: {file: /run/secrets/db}}",
}
_FIXES = {
    "string_type": "must be text; quote it if it holds ': ' or starts with [ or {",
    "dict_type": "must be a mapping of `key: value` lines",
    "model_type": "must be a mapping of `key: value` lines",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "int_parsing": "must be a whole number",
    "int_type": "must be a whole number",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
}


def unknown_key(key: str, known: Collection[str]) -> str:
    return f"unknown key {key[:80]!r}.{_meant(key, known) or ' The keys here are ' + ', '.join(known) + '.'}"


def _meant(key: str, known: Collection[str]) -> str:
    meant = [ours for ours, theirs in _SYNONYMS.items() if key.lower() in theirs and ours in known]
    return did_you_mean(meant[0] if meant else key[:80], known)


def explain(error: ErrorDetails, raw: Map, model: type[models.Section], place: Place) -> tuple[Place, str]:
    """Values are quoted from `raw`, as written, so that no filled-in secret is shown."""
    value: object = raw
    keys = [step for step in error["loc"] if isinstance(step, str)]
    for step in error["loc"]:
        if isinstance(value, Map) and isinstance(step, str) and step in value:
            place, value = value.places[step], value[step]
        elif isinstance(value, list) and isinstance(step, int):
            place, value = value.places[step] if isinstance(value, Entries) else place, value[step]
    if keys[-1:] == ["[key]"]:
        value, keys = keys[-2], keys[:-2]
    if error["type"] == "extra_forbidden":
        if keys[1:] and keys[0] == "secrets":
            return place, f"{_dotted(keys[:-1])}: {_unknown_source(keys[-1])}"
        return place, unknown_key(keys[-1], (_NESTED[keys[0]] if keys[1:] else model).model_fields)
    if error["type"] == "missing":
        return place, f"{_dotted(keys)} is missing; add it"
    fix = _FIXES.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace(
        "Input should", "must"
    )
    if error["type"] == "model_type":
        fix = _SHAPES.get(keys[0], fix)
    if error["type"] == "dict_type" and len(keys) == 1:
        fix = _MAPPINGS.get(keys[0], fix)
    shown = f" {value[:80]!r}" if isinstance(value, str) and not may_be_secret(keys) else ""
    return place, f"{_dotted(keys)}{shown}: {fix}"


def may_be_secret(keys: list[str]) -> bool:
    """Whether the value under these keys must never be shown."""
    return keys not in _HARMLESS and bool(_MAY_BE_SECRET.intersection(keys))


def _dotted(keys: list[str]) -> str:
    """To YAML, NAME=password in braces is a key."""
    return ".".join(key.partition("=")[0] for key in keys)


def _unknown_source(key: str) -> str:
    """The key is shown only if it is nearly one of ours: in `{hunter2}` the secret itself is a key."""
    known = models.Secret.model_fields
    if _meant(key, known):
        return unknown_key(key, known)
    return f"has a key other than `file` and `env`; it {_SHAPES['secrets']}"
