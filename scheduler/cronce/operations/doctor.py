"""Checks whether this machine is fit to be a node."""

import time
from collections.abc import AsyncIterator
from pathlib import Path

from cronce.config.files import require_config
from cronce.config.job import Config
from cronce.config.load import load_config
from cronce.errors import CronceError
from cronce.operations.finding import Finding, Grade
from cronce.operations.server_checks import examine_server
from cronce.runners.fitness import faults
from cronce.text import counted, redact


async def examine(path: Path | None, uri: str | None) -> list[Finding]:
    findings, config = [], None
    try:
        config = load_config(require_config(path))
        findings.append(
            Finding("configuration", Grade.OK, f"{config.path}: {counted(len(config.jobs), 'job')}")
        )
        findings += [Finding("configuration", Grade.WARNING, str(warning)) for warning in config.warnings]
    except CronceError as error:
        findings.append(Finding("configuration", Grade.FAILED, str(error)))
    of_server, zones = await examine_server(path, uri)
    findings += [*of_server, _zones(zones)]
    return findings + ([found async for found in _jobs(config)] if config else [])


def _zones(on_nodes: set[str]) -> Finding:
    from tzdata import IANA_VERSION

    if others := sorted(on_nodes - {IANA_VERSION}):
        detail = (
            f"{IANA_VERSION} here, but {', '.join(others)} on live nodes; install the same tzdata everywhere"
        )
        return Finding("zone data", Grade.WARNING, detail)
    if int(IANA_VERSION[:4]) < time.gmtime().tm_year - 1:
        return Finding("zone data", Grade.WARNING, f"{IANA_VERSION} is old; upgrade the tzdata package")
    return Finding("zone data", Grade.OK, IANA_VERSION)


async def _jobs(config: Config) -> AsyncIterator[Finding]:
    jobs, faulty = [job for job in config.jobs.values() if job.keys.enabled], set()
    async for job, fault in faults(config.python, jobs):
        faulty.add(job.name)
        # A job with tags may never be meant for this machine.
        grade = Grade.FAILED if fault.is_certain and not job.keys.run_on else Grade.WARNING
        yield Finding(f"job {job.name}", grade, redact(fault.reason))
    if fine := len(jobs) - len(faulty):
        yield Finding("jobs", Grade.OK, f"{counted(fine, 'job')} can start here")
