"""The results as Markdown and as JSON."""

import json
import math
import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

import cronce
from benchmarks.findings import Finding
from benchmarks.trials import Bench, Trial
from cronce.local.mongod import find_mongod

_TRIAL_COLUMNS = {
    "kind": "work",
    "size": "size",
    "contender": "contender",
    "settings": "settings",
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms, median burst",
    "best_p99_ms": "p99 ms, best burst",
    "overall_p99_ms": "p99 ms",
    "per_second": "runs/s",
    "cpu_ms": "CPU ms/run",
    "mongodb_cpu_ms": "of it MongoDB",
    "doubled": "doubled",
    "missing": "missing",
}


def number(value: float) -> str:
    if not math.isfinite(value):
        return "never" if value > 0 else "unknown"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def describe_machine() -> dict[str, str]:
    processor = platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    mongodb = subprocess.run([find_mongod(), "--version"], capture_output=True, text=True).stdout
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "hardware": f"{cores} cores of {processor}, {psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": platform.system(),
        "python": f"Python {platform.python_version()}",
        "mongodb": f"MongoDB {mongodb.split()[2].lstrip('v')}",
        "cronce": f"Cronce {cronce.__version__}",
        "load": f"load {os.getloadavg()[0]:.1f} at the start",
    }


def as_markdown(machine: dict[str, str], trials: list[Trial], findings: list[Finding]) -> str:
    parts = ["; ".join(machine.values())]
    if trials:
        columns = [key for key in _TRIAL_COLUMNS if any(key in trial for trial in trials)]
        rows = ([_cell(trial.get(key, "")) for key in columns] for trial in trials)
        parts.append(_table([_TRIAL_COLUMNS[key] for key in columns], rows))
    if findings:
        parts.append(_table(["measure", "Cronce", "against", "ratio", "target", "met"], map(_row, findings)))
    return "\n\n".join(parts) + "\n"


def as_json(machine: dict[str, str], bench: Bench, findings: list[Finding], failures: dict[str, str]) -> str:
    results = {
        "machine": machine,
        "plan": asdict(bench.plan),
        "findings": [asdict(each) | {"judged": each.judged, "met": each.met} for each in findings],
        "trials": bench.trials,
        "failures": failures,
    }
    # JSON has no infinity, so what never happened is null.
    return json.dumps(json.loads(json.dumps(results), parse_constant=lambda _: None), indent=1) + "\n"


def _row(finding: Finding) -> list[str]:
    relative = finding.reference is not None
    bound = "at least" if finding.at_least else "at most"
    return [
        finding.measure,
        f"{number(finding.value)} {finding.unit}".strip(),
        f"{finding.against}: {number(finding.reference)} {finding.unit}".strip() if relative else "",
        number(finding.judged) if relative else "",
        f"{bound} {finding.limit:g} {'' if relative else finding.unit}".strip(),
        "yes" if finding.met else "**no**",
    ]


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else number(value)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
