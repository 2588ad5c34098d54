"""Read a file or a folder into a `Config`, or raise every mistake at once."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from cronce.config import checks
from cronce.config.explain import explain, unknown_key
from cronce.config.files import yaml_files
from cronce.config.job import Config, Job
from cronce.config.models import ClusterSettings, JobKeys, PythonSettings, Section
from cronce.config.problems import InvalidConfig, Place, Problem
from cronce.config.tree import Map, is_null, read_tree
from cronce.config.variables import fill, unset_message
from cronce.errors import ConfigError

MAX_JOBS = 100_000
_TOP_KEYS = ("mongo_uri", "cluster", "python", "defaults", "jobs")
# A job's own choice from one of these sets displaces the default's.
_ALTERNATIVES = (checks.ACTIONS, ("schedule", "every", "after"))

S = TypeVar("S", bound=Section)


def load_config(path: Path, environment: Mapping[str, str] = os.environ) -> Config:
    files = yaml_files(path)
    if not files:
        what = "holds no .yaml or .yml file" if path.is_dir() else "does not exist"
        raise ConfigError(f"{path} {what}; run `cronce init`, or name another with --config")
    return _Loader(environment).load(path, files)


class _Loader:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._problems: list[Problem] = []
        self._warnings: list[Problem] = []
        self._top = Map()
        self._jobs = Map()

    def load(self, path: Path, files: list[Path]) -> Config:
        for file in files:
            self._read(file)
        if "jobs" not in self._top and not self._problems:
            self._refuse(Place(str(files[0]), 1), "there is no `jobs:` key; add one, or run `cronce init`")
        cluster = self._section("cluster", ClusterSettings)
        python = self._section("python", PythonSettings)
        self._section("defaults", JobKeys)
        defaults = self._mapping(self._top, "defaults")
        jobs = {name: job for name in self._jobs if (job := self._job(name, defaults))}
        parents = {name: jobs[name].keys.after if name in jobs else None for name in self._jobs}
        for name, message in checks.after_mistakes(parents):
            self._refuse(self._jobs[name].places.get("after", self._jobs.places[name]), message, name)
        if self._problems or not cluster or not python:
            raise InvalidConfig(self._problems)
        return Config(path, jobs, cluster, python, self._warnings)

    def _refuse(self, place: Place, message: str, job: str | None = None) -> None:
        self._problems.append(Problem(place, message, job))

    def _read(self, file: Path) -> None:
        tree = read_tree(file, self._problems)
        if tree is None:
            return
        if not isinstance(tree, Map):
            message = "expected a mapping with `jobs:`; to convert a crontab, use `cronce import`"
            return self._refuse(Place(str(file), 1), message)
        for key, place in tree.places.items():
            if key not in _TOP_KEYS:
                if not key.startswith("x-"):
                    self._refuse(place, unknown_key(key, _TOP_KEYS))
            elif key in self._top and key != "jobs":
                self._refuse(place, f"`{key}` is also set at {self._top.places[key]}; keep it in one file")
            else:
                self._top.put(key, tree[key], place)
        if not isinstance(tree.get("mongo_uri", ""), str):
            self._refuse(tree.places["mongo_uri"], "mongo_uri must be text, such as mongodb://host/cronce")
        jobs = self._mapping(tree, "jobs")
        for name, place in jobs.places.items():
            if name in self._jobs:
                self._refuse(place, f"duplicate job, first at {self._jobs.places[name]}; rename one", name)
            else:
                self._jobs.put(name, jobs[name], place)
            if len(self._jobs) > MAX_JOBS:
                raise InvalidConfig([Problem(place, f"over {MAX_JOBS:,} jobs; for so many, use `for_each`")])

    def _mapping(self, parent: Map, key: str, job: str | None = None) -> Map:
        value = parent.get(key)
        if isinstance(value, Map):
            return value
        if value is not None and not is_null(value):
            what = "a job" if job else f"`{key}`"
            self._refuse(parent.places[key], f"{what} must be a mapping of indented `key: value` lines", job)
        return Map()

    def _section(self, key: str, model: type[S]) -> S | None:
        raw = _overlay(Map(), self._mapping(self._top, key))
        return self._validate(model, raw, self._top.places.get(key, Place("", 0)), None)[0]

    def _job(self, name: str, defaults: Map) -> Job | None:
        place, known = self._jobs.places[name], len(self._problems)
        own = self._mapping(self._jobs, name, name)
        if len(self._problems) > known:
            return None
        if mistake := checks.name_mistake(name):
            self._refuse(place, mistake, name)
        raw = _overlay(defaults, own)
        keys, filled = self._validate(JobKeys, raw, place, name, inherited=defaults)
        for key, message in checks.key_mistakes(raw, own):
            self._refuse(raw.places[key] if key else place, message, name)
        for is_mistake, message in checks.schedule_findings(filled.get("schedule"), filled.get("dialect")):
            (self._problems if is_mistake else self._warnings).append(
                Problem(raw.places["schedule"], message, name)
            )
        if keys is None or len(self._problems) > known:
            return None
        job = Job.build(name, keys, raw)
        if keys.enabled and keys.schedule and job.rules.schedule.next_after(time.time()) is None:
            # No mistake, or a node could not restart once a one-off job has had its day.
            self._warnings.append(Problem(raw.places["schedule"], "all its slots are in the past", name))
        return job

    def _validate(
        self, model: type[S], raw: Map, place: Place, job: str | None, inherited: Map | None = None
    ) -> tuple[S | None, dict[str, Any]]:
        found: list[tuple[str, Place, str]] = []
        filled = {}
        for key, value in raw.items():
            unset: list[tuple[Place, str]] = []
            value = self._fill(key, value, raw.places[key], unset, ())
            found += [(key, where, unset_message(name)) for where, name in unset]
            if not unset:
                filled[key] = value
        try:
            section = model.model_validate(filled)
        except ValidationError as failure:
            section = None
            found += [
                (str(error["loc"][0]), *explain(error, raw, model, place)) for error in failure.errors()
            ]
        for key, where, message in found:
            # What is wrong under `defaults` is reported there, once.
            if not (inherited and key in inherited and inherited[key] is raw[key]):
                self._refuse(where, message, job)
        return None if found else section, filled

    def _fill(
        self, key: str, value: Any, place: Place, unset: list[tuple[Place, str]], path: tuple[str, ...]
    ) -> Any:
        if key == "command" and path in ((), ("for_each",)):
            return value  # The shell fills a line, and a list is filled at launch.
        if isinstance(value, Map):
            return {k: self._fill(k, v, value.places[k], unset, (*path, key)) for k, v in value.items()}
        if isinstance(value, list):
            return [self._fill("", item, place, unset, (*path, key)) for item in value]
        return fill(value, self._environment, lambda name: unset.append((place, name)))


def _overlay(defaults: Map, own: Map) -> Map:
    """A job's keys over the defaults. `env` merges by name, and null takes a default away."""
    displaced = {key for keys in _ALTERNATIVES if any(key in own for key in keys) for key in keys}
    result = Map()
    for source in (defaults, own):
        for key, value in source.items():
            if source is defaults and key in displaced:
                continue
            if is_null(value) and key in JobKeys.model_fields:
                result.pop(key, None)
                continue
            if key == "env" and isinstance(value, Map) and isinstance(result.get(key), Map):
                merged = Map()
                for variables in (result[key], value):
                    merged.update(variables)
                    merged.places.update(variables.places)
                value = merged
            result.put(key, value, source.places[key])
    return result
