"""Read a file or a folder into a `Config`, or raise every mistake at once."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from cronce.config import checks, limits, lineage, variables
from cronce.config.explain import explain, unknown_key
from cronce.config.files import yaml_files
from cronce.config.job import Config, Job, as_written, with_parents_zones
from cronce.config.models import ClusterSettings, JobKeys, PythonSettings, Section
from cronce.config.needless import needless_keys
from cronce.config.problems import InvalidConfig, Place, Problem
from cronce.config.syntax import NO_BREAK_SPACES
from cronce.config.tree import Entries, Map, is_null, read_tree
from cronce.config.uri import uri_problems
from cronce.errors import ConfigError
from cronce.schedule.slots import Schedule

# The 29th of February meets every weekday within this time.
_FORTY_YEARS = 40 * 366 * 86400
_TOP_KEYS = ("mongo_uri", "cluster", "python", "defaults", "jobs")
_JOB_KEYS = frozenset(JobKeys.model_fields)
# A job's own choice from one of these sets displaces the default's.
_ALTERNATIVES = (checks.ACTIONS, ("schedule", "every", "after"))
# A default for one of these reaches only the jobs that have the other key.
_ONLY_WITH = {"starting": "every", "exit_codes": "command"}

S = TypeVar("S", bound=Section)


def load_config(
    path: Path, environment: Mapping[str, str] = os.environ, earlier: Config | None = None
) -> Config:
    """Jobs that are as they were in the `earlier` one are not checked and built again."""
    files = yaml_files(path)
    if not files:
        what = "holds no .yaml or .yml file" if path.is_dir() else "does not exist"
        raise ConfigError(f"{path} {what}; run `cronce init`, or name another with --config")
    return _Loader(environment, earlier.by_wording if earlier else {}).load(path, files)


class _Loader:
    def __init__(self, environment: Mapping[str, str], earlier: Mapping[int, Job]) -> None:
        self._environment, self._earlier = environment, earlier
        self._by_wording: dict[int, Job] = {}
        self._problems: list[Problem] = []
        self._warnings: list[Problem] = []
        self._top = Map()
        self._jobs = Map()
        self._size = limits.Size()
        self._now = time.time()
        self._parents: dict[str, tuple[str, ...]] = {}
        self._wrong_in_defaults: set[tuple[Place, str]] = set()

    def load(self, path: Path, files: list[Path]) -> Config:
        for file in files:
            self._read(file)
        if "jobs" not in self._top and not self._problems:
            self._refuse(Place(str(files[0]), 1), "there is no `jobs:` key; add one, or run `cronce init`")
        cluster = self._section("cluster", ClusterSettings)
        python = self._section("python", PythonSettings)
        defaults = self._defaults()
        common = _wording(defaults)
        jobs = {name: job for name in self._jobs if (job := self._kept_or_built(name, defaults, common))}
        self._check_lineage(jobs, defaults)
        if self._problems or not cluster or not python:
            raise InvalidConfig(self._problems)
        jobs = with_parents_zones(jobs)
        return Config(path, jobs, cluster, python, list(dict.fromkeys(self._warnings)), self._by_wording)

    def _refuse(self, place: Place, message: str, job: str | None = None) -> None:
        self._problems.append(Problem(place, message, job))

    def _check_lineage(self, jobs: Mapping[str, Job], defaults: Map) -> None:
        def schedule_of(name: str) -> Schedule | None:
            return as_written(jobs[name].keys) if name in jobs else None

        for name, entry, message in lineage.after_mistakes(self._parents, schedule_of):
            source = self._jobs[name] if "after" in self._jobs[name] else defaults
            after = source["after"]
            self._refuse(
                after.places[entry] if isinstance(after, Entries) else source.places["after"], message, name
            )

    def _read(self, file: Path) -> None:
        tree = read_tree(file, self._problems, self._size)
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
        self._problems += uri_problems(tree, self._environment)
        jobs = self._mapping(tree, "jobs")
        for name, place in jobs.places.items():
            if name in self._jobs:
                self._refuse(place, f"duplicate job, first at {self._jobs.places[name]}; rename one", name)
            else:
                self._jobs.put(name, jobs[name], place)
        if len(self._jobs) > limits.MAX_JOBS:  # Through an alias, which the tree does not count.
            raise InvalidConfig([Problem(tree.places["jobs"], limits.TOO_MANY_JOBS)])

    def _mapping(self, parent: Map, key: str, job: str | None = None) -> Map:
        value = parent.get(key)
        if isinstance(value, Map):
            return value
        if value is not None and not is_null(value):
            what = "a job" if job else f"`{key}`"
            hint = f", but {NO_BREAK_SPACES}" if isinstance(value, str) and "\xa0" in value else ""
            message = f"{what} must be a mapping of indented `key: value` lines{hint}"
            self._refuse(parent.places[key], message, job)
        return Map()

    def _section(self, key: str, model: type[S]) -> S | None:
        raw = _overlay(Map(), self._mapping(self._top, key))
        return self._validate(model, raw, self._top.places.get(key, Place("", 0)), None)[0]

    def _defaults(self) -> Map:
        defaults = self._mapping(self._top, "defaults")
        if defaults:
            self._size.add(defaults, times=len(self._jobs))
            if self._size.exceeded():
                message = f"with `defaults` copied to every job, {limits.TOO_LARGE}; move the bulk to a file"
                raise InvalidConfig([Problem(self._top.places["defaults"], message)])
        known = len(self._problems)
        self._section("defaults", JobKeys)
        self._wrong_in_defaults = {(p.place, p.message) for p in self._problems[known:]}
        return defaults

    def _kept_or_built(self, name: str, defaults: Map, of_defaults: int | None) -> Job | None:
        if of_defaults is None or (own := _wording(self._jobs[name])) is None:
            return self._job(name, defaults)
        wording, warnings = hash((name, of_defaults, own)), len(self._warnings)
        if kept := self._earlier.get(wording):
            self._parents[name], self._by_wording[wording] = kept.keys.after, kept
            return kept
        job = self._job(name, defaults)
        # A warning names a line, which may move.
        if job and len(self._warnings) == warnings and not _may_run_out(job):
            self._by_wording[wording] = job
        return job

    def _job(self, name: str, defaults: Map) -> Job | None:
        place, known = self._jobs.places[name], len(self._problems)
        self._parents[name] = ()
        own = self._mapping(self._jobs, name, name)
        if len(self._problems) > known:
            return None
        if mistake := checks.name_mistake(name):
            self._refuse(place, mistake, name)
        raw = _overlay(defaults, own)
        for shared, needed in _ONLY_WITH.items():
            if shared not in own and needed not in raw:
                raw.pop(shared, None)
        keys, filled = self._validate(JobKeys, raw, place, name)
        if "after" in filled:
            self._parents[name] = _parents_in(filled["after"])
        for key, message in (*checks.key_mistakes(raw, own), *checks.clashes(filled, own)):
            self._refuse(raw.places[key] if key else place, message, name)
        if isinstance(codes := raw.get("exit_codes"), Map):
            for code, message in checks.repeated_codes(codes):
                self._refuse(codes.places[code], message, name if "exit_codes" in own else None)
        usable = True
        for is_mistake, message in checks.schedule_findings(filled.get("schedule"), filled.get("dialect")):
            usable &= not is_mistake
            problem = Problem(raw.places["schedule"], message, name if "schedule" in own else None)
            (self._problems if is_mistake else self._warnings).append(problem)
        if keys is None or not usable:
            return None
        job = Job.build(name, keys, raw)
        self._warn_if_spent(job, raw)
        chosen = [key for key in own if key in raw and key not in own.merged]
        for key, message in needless_keys(keys, chosen, defaults).items():
            self._warnings.append(Problem(_place_of_needless(raw, key), message, name))
        return job

    def _warn_if_spent(self, job: Job, raw: Map) -> None:
        """No mistake, or a node could not restart once a one-off job has had its day."""
        schedule = job.rules.schedule
        if not _may_run_out(job):
            return
        unskipped = replace(schedule, skip_on=()).next_after(self._now)
        if unskipped is None:
            self._warnings.append(
                Problem(
                    raw.places["schedule" if schedule.cron else "every"],
                    "all its slots are in the past",
                    job.name,
                )
            )
        elif schedule.skip_on and (schedule.next_after(self._now) or math.inf) > unskipped + _FORTY_YEARS:
            message = "`skip_on` takes away every coming slot; skip fewer days"
            self._warnings.append(Problem(raw.places["skip_on"], message, job.name))

    def _validate(
        self, model: type[S], raw: Map, place: Place, job: str | None
    ) -> tuple[S | None, dict[str, Any]]:
        found: list[tuple[Place, str]] = []
        filled = {}
        for key, value in raw.items():
            known = len(found)
            value = self._fill(key, value, raw.places[key], found, ())
            if len(found) == known:
                filled[key] = value
        try:
            section = model.model_validate(filled)
        except ValidationError as failure:
            section = None
            found += [explain(error, raw, model, place) for error in failure.errors()]
        for where, message in found:
            # What is wrong under `defaults` is reported there, once.
            if (where, message) not in self._wrong_in_defaults:
                self._refuse(where, message, job)
        return None if found else section, filled

    def _fill(
        self, key: str, value: Any, place: Place, found: list[tuple[Place, str]], path: tuple[str, ...]
    ) -> Any:
        if key == "command" and path in ((), ("for_each",)):
            return value  # The shell fills a line, and a list is filled at launch.
        if isinstance(value, Map):
            return {k: self._fill(k, v, value.places[k], found, (*path, key)) for k, v in value.items()}
        if isinstance(value, list):
            return [self._fill("", item, place, found, (*path, key)) for item in value]
        if "${" not in value:
            return value
        found += [(place, message) for message in variables.mistakes(value, self._environment)]
        return variables.fill(value, self._environment, lambda _: None)


def _parents_in(after: Any) -> tuple[str, ...]:
    """Also of a job with mistakes, so that those between jobs are told with them."""
    names = after if isinstance(after, list) else [after]
    return tuple(map(str, names)) if all(isinstance(name, str) for name in names) else ()


def _place_of_needless(raw: Map, key: str) -> Place:
    """For two keys, it is one entry that has no effect."""
    if key not in ("notify", "exit_codes"):
        return raw.places[key]
    places: dict[str, Place] = raw[key].places
    return next(place for entry, place in places.items() if entry == "events" or not entry.strip("0"))


def _may_run_out(job: Job) -> bool:
    return job.is_scheduled and bool(job.rules.schedule.skip_on or not job.rules.schedule.never_ends())


def _wording(value: Any) -> int | None:
    """A hash of all that was written, quotes included. None if it depends on the environment too."""
    if isinstance(value, str):
        return None if "${" in value else hash((type(value), value))
    keys = (tuple(value), value.merged) if isinstance(value, Map) else None
    parts = tuple(map(_wording, value.values() if isinstance(value, Map) else value))
    return None if None in parts else hash((keys, parts))


def _overlay(defaults: Map, own: Map) -> Map:
    """A job's keys over the defaults. `env` merges by name, and null takes a default away."""
    displaced = {key for keys in _ALTERNATIVES if any(key in own for key in keys) for key in keys}
    result = Map()
    for source in (defaults, own):
        for key, value in source.items():
            if source is defaults and key in displaced:
                continue
            # YAML reads ~ as null, but whoever writes `cwd: ~` means the home folder.
            if is_null(value) and key in _JOB_KEYS and (key, value) != ("cwd", "~"):
                result.pop(key, None)
                continue
            if key == "env" and isinstance(value, Map) and isinstance(result.get(key), Map):
                merged = Map()
                for layer in (result[key], value):
                    merged.update(layer)
                    merged.places.update(layer.places)
                value = merged
            result.put(key, value, source.places[key])
    return result
