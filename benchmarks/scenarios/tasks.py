"""Queues and fan-outs of no-op tasks."""

import time
from collections.abc import Iterator

from benchmarks.contenders import Agenda, Cronce
from benchmarks.findings import Finding
from benchmarks.rig import fresh_rig
from benchmarks.starts import tally
from benchmarks.trials import Bench

# Polls faster than these only make Agenda's claims collide: at 50 ms it drained several times slower.
_AGENDA_SETTINGS = [
    Agenda(5000, unsorted=True, remove_finished=True),
    Agenda(1000, lock_limit=1000, unsorted=True),
]


def queue(bench: Bench) -> Iterator[Finding]:
    """queue throughput with `batch: 1`, beside Agenda"""
    ours = bench.queue(Cronce(), bench.plan.tasks)["per_second"]
    if bench.plan.peers:
        theirs = max(bench.queue(agenda, bench.plan.tasks)["per_second"] for agenda in _AGENDA_SETTINGS)
        yield Finding(
            "queue throughput", ours, "tasks/s", 5, at_least=True, reference=theirs, against="Agenda"
        )


def backlog(bench: Bench) -> Iterator[Finding]:
    """the pace of claims from a long queue against a short one"""
    tasks, waiting = bench.plan.tasks, bench.plan.backlog
    short, long = (bench.queue(Cronce(), tasks, size)["per_second"] for size in (tasks, waiting))
    measure = f"queue throughput, {waiting:,} waiting"
    yield Finding(measure, long, "tasks/s", 0.8, at_least=True, reference=short, against=f"{tasks:,} waiting")


def fan_out(bench: Bench) -> Iterator[Finding]:
    """a fan-out against one a tenth of its size"""
    items = bench.plan.tasks
    small, large = (_fan_out_seconds(bench, size) for size in (items, items * 10))
    yield Finding(
        f"fan-out of {items * 10:,} items", large, "s", 12, reference=small, against=f"{items:,} items"
    )


def _fan_out_seconds(bench: Bench, items: int) -> float:
    with fresh_rig() as rig:
        job = {"call": "benchmarks.probe:shard", "for_each": {"shards": items}}
        rig.cluster.write({"spread": job}, max_running_per_node=1000)
        rig.start_cronce()
        before, began = rig.meters(), time.perf_counter()
        rig.cluster.cli("trigger", "spread", "--wait", timeout=1800)
        seconds = time.perf_counter() - began
        figures = rig.used_since(before, items) | tally(rig.starts.read(), items)
    bench.record("fan-out", Cronce(), items, seconds=seconds, per_second=items / seconds, **figures)
    return seconds
