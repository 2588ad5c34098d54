"""Today's code beside the last release, taking turns so that the machine's noise falls on both."""

import statistics
from collections.abc import Iterator

from benchmarks.contenders import Cronce
from benchmarks.findings import Finding
from benchmarks.trials import Bench


def releases(bench: Bench) -> Iterator[Finding]:
    """lateness, CPU per run and queue throughput, beside the last release"""
    plan, today, released = bench.plan, Cronce(), Cronce.last_release()
    samples = {contender: {"p99_ms": [], "cpu_ms": [], "per_second": []} for contender in (today, released)}
    for number in range(plan.rounds):
        # ABBA, so that a machine that grows slower or faster favours neither.
        order = (released, today) if number % 2 else (today, released)
        for contender, trial in bench.alternating_bursts(*order).items():
            samples[contender]["p99_ms"] += trial["p99_ms_by_burst"]
            samples[contender]["cpu_ms"].append(trial["cpu_ms"])
        for contender in order:
            samples[contender]["per_second"].append(bench.queue(contender, plan.tasks)["per_second"])

    def finding(measure: str, figure: str, unit: str, limit: float, at_least: bool = False) -> Finding:
        ours, theirs = (statistics.median(samples[contender][figure]) for contender in (today, released))
        return Finding(measure, ours, unit, limit, at_least, reference=theirs, against=released.name)

    yield finding(f"p99 lateness, {plan.jobs:,} jobs", "p99_ms", "ms", 1.1)
    yield finding("CPU per run", "cpu_ms", "ms", 1.1)
    yield finding("queue throughput", "per_second", "tasks/s", 0.9, at_least=True)
