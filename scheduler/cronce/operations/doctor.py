"""Checks whether this machine is fit to be a node."""

import json
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from cronce.config.files import require_config
from cronce.config.job import Config, Job, digest
from cronce.config.load import load_config
from cronce.errors import CronceError
from cronce.operations.finding import Finding
from cronce.operations.server_checks import examine_server
from cronce.runners.probes import check_program
from cronce.runners.recipes import Recipes
from cronce.runners.setting import LaunchError, Recipe, resolve
from cronce.runners.trial import Trial, trial
from cronce.text import counted, iso, redact, utc

_IMPORT_TIMEOUT = 60


async def examine(path: Path | None, uri: str | None) -> list[Finding]:
    findings, config = [], None
    try:
        config = load_config(require_config(path))
        findings.append(Finding("configuration", "ok", f"{config.path}: {counted(len(config.jobs), 'job')}"))
        findings += [Finding("configuration", "warning", str(warning)) for warning in config.warnings]
    except CronceError as error:
        findings.append(Finding("configuration", "failed", str(error)))
    of_server, zones = await examine_server(path, uri)
    findings += [*of_server, _zones(zones)]
    return findings + ([found async for found in _jobs(config)] if config else [])


def _zones(on_nodes: set[str]) -> Finding:
    from tzdata import IANA_VERSION

    if others := sorted(on_nodes - {IANA_VERSION}):
        detail = (
            f"{IANA_VERSION} here, but {', '.join(others)} on live nodes; install the same tzdata everywhere"
        )
        return Finding("zone data", "warning", detail)
    if int(IANA_VERSION[:4]) < time.gmtime().tm_year - 1:
        return Finding("zone data", "warning", f"{IANA_VERSION} is old; upgrade the tzdata package")
    return Finding("zone data", "ok", IANA_VERSION)


async def _jobs(config: Config) -> AsyncIterator[Finding]:
    recipes, faulty = Recipes(config.python), set()
    alike: dict[str, list[tuple[Job, Recipe]]] = defaultdict(list)
    jobs = [job for job in config.jobs.values() if job.keys.enabled]
    for job in jobs:
        for probe in _probes(recipes, job):
            alike[digest(probe)].append((job, probe))
    async with trial() as here:
        for same in alike.values():
            if found := await _problem(here, same[0][1]):
                result, problem = found
                for job, _ in same:
                    faulty.add(job.name)
                    # A job with tags may never be meant for this machine.
                    yield Finding(
                        f"job {job.name}", "warning" if job.keys.run_on else result, redact(problem)
                    )
    if fine := len(jobs) - len(faulty):
        yield Finding("jobs", "ok", f"{counted(fine, 'job')} can start here")


def _probes(recipes: Recipes, job: Job) -> Iterator[Recipe]:
    """Recipes with the job's user, folder and environment, which run none of the job itself."""
    for recipe in filter(None, (recipes.work(job), recipes.listing(job))):
        probe = {key: value for key, value in recipe.items() if key not in ("capture", "stdin", "args")}
        probe |= {"timeout": _IMPORT_TIMEOUT, "kill_grace": 1}
        if "call" in recipe:
            arguments = {"target": recipe["call"], "arguments": dict.fromkeys(recipe.get("args", ()))}
            arguments["lists_items"] = "capture" in recipe
            yield probe | {"call": "cronce.runners.probes:check_function", "args": arguments, "capture": True}
        elif isinstance(recipe["command"], str):
            yield probe | {"command": "exit 0"}
        else:
            yield probe | {"command": "exit 0", "shell": "/bin/sh", "program": recipe["command"][0]}


async def _problem(here: Trial, probe: Recipe) -> tuple[str, str] | None:
    """`failed` or `warning`, and why."""
    try:
        setting = resolve(probe, dict(os.environ))
    except LaunchError as error:
        return "failed", str(error)
    program = probe.get("program", "${")
    if "${" not in program and (missing := check_program(program, setting.env.get("PATH"), setting.cwd)):
        return "failed", missing
    outcome = await here.run(probe, {"job": "doctor", "slot": iso(utc(int(time.time())))})
    if outcome.reason:
        return "failed", outcome.reason
    return next((("warning", doubt) for doubt in json.loads(outcome.result or "[]")), None)
