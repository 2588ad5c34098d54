"""What Cronce costs at rest, at start-up and over time."""

import math
import signal
import statistics
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import cronce
from benchmarks.contenders import Cronce
from benchmarks.findings import Finding
from benchmarks.rig import fresh_rig
from benchmarks.starts import tally
from benchmarks.trials import Bench
from tests.support import wait_for

_SETTLE_SECONDS = 3
_BLOCKS_FOR, _TO_LET_GO = 10, 20


def idle(bench: Bench) -> Iterator[Finding]:
    """the CPU and memory of an idle node with many daily jobs"""
    jobs = bench.plan.jobs * 10
    with fresh_rig() as rig:
        rig.cluster.write(_daily_jobs(jobs))
        rig.start_cronce(1)
        time.sleep(_SETTLE_SECONDS)
        before = rig.meters()
        time.sleep(bench.plan.idle)
        share = rig.used_since(before, bench.plan.idle * 1000)["node_cpu_ms"]
        megabytes = rig.memory_mb()
    yield Finding(f"idle CPU, {jobs:,} jobs", share * 100, "% of a core", 2)
    yield Finding(f"idle memory, {jobs:,} jobs", megabytes, "MB", 200)


def start_up(bench: Bench) -> Iterator[Finding]:
    """start-up and reload with ten times the jobs"""
    jobs = bench.plan.jobs
    few, many = _start_and_reload(jobs), _start_and_reload(jobs * 10)
    for step in few:
        yield Finding(
            f"{step}, {jobs * 10:,} jobs", many[step], "s", 12, reference=few[step], against=f"{jobs:,} jobs"
        )


def cli(bench: Bench) -> Iterator[Finding]:
    """the time that `cronce status` and `cronce next` take"""
    with fresh_rig() as rig:
        rig.cluster.write(_daily_jobs(20))
        rig.start_cronce(1)
        time.sleep(_SETTLE_SECONDS)
        for command in (["status"], ["next", "job-0"]):
            took = []
            for _ in range(7):
                began = time.perf_counter()
                rig.cluster.cli(*command)
                took.append(time.perf_counter() - began)
            yield Finding(f"`cronce {command[0]}`", statistics.median(took), "s", 0.5)


def memory(bench: Bench) -> Iterator[Finding]:
    """the memory of three nodes over many runs"""
    runs, jobs = bench.plan.runs, bench.plan.jobs
    with fresh_rig() as rig:
        Cronce().schedule(rig, jobs, period=2)
        samples = [(started, rig.memory_mb()) for started in rig.await_starts(runs)]
        # Slots that an overloaded machine skips only make this take longer.
        counts = tally(rig.starts.read(), runs)
    bench.record("memory", Cronce(), runs, megabytes_by_runs=samples, **counts)

    def megabytes(low: float, high: float) -> float:
        within = [size for started, size in samples if low * runs <= started <= high * runs]
        return statistics.median(within) if within else math.nan

    # Pools and caches fill during the first fifth.
    early, late = megabytes(0.2, 0.4), megabytes(0.8, math.inf)
    yield Finding(f"memory after {runs:,} runs", late, "MB", 1.05, reference=early, against="early on")


def workers(bench: Bench) -> Iterator[Finding]:
    """the memory of `def` workers, at work and a while after"""
    count = min(bench.plan.commands, 64)
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        Cronce(nodes=1, places=count).declare(rig, {"task": {"call": "benchmarks.probe:blocking"}})
        time.sleep(_SETTLE_SECONDS)
        before = rig.memory_mb()
        tasks = client.enqueue_many("task", [{"seconds": _BLOCKS_FOR}] * count)
        list(rig.await_starts(count))
        each = (rig.memory_mb() - before) / (count - 1)  # One was warm.
        for task in tasks:
            client.wait(task, 60)
        time.sleep(_TO_LET_GO)
        after = rig.memory_mb()
    yield Finding("memory of a `def` worker", each, "MB", 50)
    measure = f"memory {_TO_LET_GO} s after {count} `def` calls at once"
    yield Finding(measure, after, "MB", 1.2, reference=before, against="before them")


def _daily_jobs(count: int, minutes_later: int = 0) -> dict[str, dict[str, str]]:
    """Spread over every minute of twenty hours, none of them near."""
    first_hour = datetime.now(UTC).hour + 2
    return {
        f"job-{n}": {
            "schedule": f"{(n + minutes_later) % 60} {(first_hour + n // 60 % 20) % 24} * * *",
            "call": "benchmarks.probe:scheduled",
        }
        for n in range(count)
    }


def _start_and_reload(jobs: int) -> dict[str, float]:
    with fresh_rig() as rig:
        rig.cluster.write(_daily_jobs(jobs))
        began = time.perf_counter()
        [node] = rig.start_cronce(1, "--log-format", "json")
        started = time.perf_counter() - began

        rig.cluster.write(_daily_jobs(jobs, minutes_later=1))
        began = time.perf_counter()
        # The signal takes the wait for the file watcher out of the figure.
        node.signal(signal.SIGHUP)
        wait_for(lambda: node.events("reloaded"), 300, interval=0.02)
        return {"start-up": started, "reload": time.perf_counter() - began}
