"""Commands for writing and checking a configuration."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli import options, output
from cronce.cli.options import ConfigOption, JobArgument, JsonOption, PayloadOption, UriOption
from cronce.config.files import find_config, require_config, yaml_files
from cronce.errors import NotFoundError, UsageError
from cronce.text import counted, did_you_mean

if TYPE_CHECKING:
    from cronce.config.job import Config, Job

# The starter's first line names it.
_SCHEMA_FILE = "cronce.schema.json"


def init(config: ConfigOption = None) -> None:
    """Write a starter configuration, and its schema for editors."""
    path = find_config(config) or Path("cronce.yaml")
    if (path.is_dir() or not (path.suffix or path.exists())) and not yaml_files(path):
        path /= "cronce.yaml"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(Path(__file__).with_name("starter.yaml").read_text())
    except (FileExistsError, IsADirectoryError):
        raise UsageError(f"{path} already exists, and was left as it is") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    output.say(f"Wrote {path}. Run it with `cronce dev`.")
    _write_schema(path.with_name(_SCHEMA_FILE))


def _write_schema(path: Path) -> None:
    from cronce.config.schema import schema_text

    try:
        with path.open("x") as file:
            file.write(schema_text())
    except OSError as error:
        output.note(f"warning: {path} was not written: {error.strerror}; `cronce schema` prints it")
    else:
        output.say(f"Wrote {path}, with which editors complete and check it.")


def import_(
    crontab: Annotated[str, typer.Argument(metavar="CRONTAB", help="A file, or - for standard input.")],
    system: Annotated[
        bool, typer.Option("--system", help="It has a user column, as /etc/crontab has.")
    ] = False,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of the machine that ran it.")
    ] = None,
) -> None:
    """Turn a crontab into YAML on standard output, with warnings on standard error."""
    import sys

    from cronce.config.crontab import import_crontab

    with options.opened(crontab) as stream:
        imported = import_crontab(stream, crontab, system=system, timezone=timezone)
    sys.stdout.buffer.write(imported.yaml.encode())
    for warning in (*imported.warnings, *imported.general_warnings):
        output.note(f"warning: {warning}")


def validate(
    no_env: Annotated[bool, typer.Option("--no-env", help="For CI: an unset ${NAME} is no mistake.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Check the YAML, without MongoDB."""
    from cronce.config.load import load_draft
    from cronce.config.problems import InvalidConfig
    from cronce.config.strays import stray_jobs
    from cronce.config.variables import Variables

    path = require_config(config)
    try:
        draft = load_draft(path, Variables(os.environ, may_be_unset=no_env))
    except InvalidConfig as error:
        if as_json:
            output.print_json(
                {"valid": False, "jobs": 0, "mistakes": [str(p) for p in error.problems], "warnings": []}
            )
        raise
    strays = [] if draft.sources.unread else stray_jobs(path, draft.sources)
    jobs, warnings = len(draft.config.jobs), [str(each) for each in (*draft.config.warnings, *strays)]
    if as_json:
        return output.print_json({"valid": True, "jobs": jobs, "mistakes": [], "warnings": warnings})
    for warning in warnings:
        output.note(f"warning: {warning}")
    output.say(f"{path} is valid: {counted(jobs, 'job')}.")


def try_(
    job: JobArgument,
    payload: PayloadOption = None,
    slot: Annotated[str, typer.Option(metavar="TIME", help="The slot that the run is told.")] = "now",
    config: ConfigOption = None,
) -> None:
    """Run a job here and now, without MongoDB or the lock, and show its output."""
    import asyncio

    from cronce.jsonl import parse_json
    from cronce.payloads import MAX_PAYLOAD, encode
    from cronce.runners.trial import try_job

    loaded = load(config)
    given = None if payload is None else encode(parse_json(payload, "--payload"), "--payload", MAX_PAYLOAD)
    if not asyncio.run(
        try_job(loaded, job_of(loaded, job), options.moment(slot, "--slot"), given, output.note)
    ):
        raise typer.Exit(1)


def doctor(as_json: JsonOption = False, config: ConfigOption = None, uri: UriOption = None) -> None:
    """Check this machine: MongoDB, the clock, the zone data, and each job's user, folder and import."""
    import asyncio

    from cronce.operations.doctor import examine
    from cronce.operations.finding import Grade

    findings = asyncio.run(examine(config, uri))
    if as_json:
        output.print_json([finding._asdict() for finding in findings])
    else:
        rows = [(found.check, output.styled(found.result), found.detail) for found in findings]
        output.print_table(("CHECK", "RESULT", "DETAIL"), rows)
    if any(found.result is Grade.FAILED for found in findings):
        raise typer.Exit(1)


def load(config: Path | None) -> "Config":
    from cronce.config.load import load_config

    loaded = load_config(require_config(config))
    for warning in loaded.warnings:
        output.note(f"warning: {warning}")
    return loaded


def job_of(config: "Config", name: str) -> "Job":
    if name not in config.jobs:
        raise NotFoundError(f"there is no job {name!r} in {config.path}.{did_you_mean(name, config.jobs)}")
    return config.jobs[name]
