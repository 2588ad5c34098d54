"""Queues and fan-outs of no-op tasks."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.contenders import Agenda, BareQueue, Contender, Cronce
from benchmarks.findings import Finding
from benchmarks.peers import PgQueuer
from benchmarks.rig import fresh_rig
from benchmarks.starts import tally
from benchmarks.trials import Bench

# Polls faster than these only make Agenda's claims collide: at 50 ms it drained several times slower.
_AGENDA_SETTINGS = [
    Agenda(5000, unsorted=True, remove_finished=True),
    Agenda(1000, lock_limit=1000, unsorted=True),
]
_PGQUEUER_BATCHES = (100, 1000)


def queue(bench: Bench) -> Iterator[Finding]:
    """queue throughput with `batch: 1`, beside Agenda"""
    ours = bench.queue(Cronce(), bench.plan.tasks)["per_second"]
    if bench.plan.peers:
        theirs = max(bench.queue(agenda, bench.plan.tasks)["per_second"] for agenda in _AGENDA_SETTINGS)
        yield Finding(
            "queue throughput", ours, "tasks/s", 5, at_least=True, reference=theirs, against="Agenda"
        )


def drain(bench: Bench) -> Iterator[Finding]:
    """a longer queue, beside the last release, a bare loop on MongoDB and PgQueuer"""
    today, released = Cronce(places=None), Cronce.last_release(places=None)
    peers = [BareQueue(), *map(PgQueuer, _PGQUEUER_BATCHES)] if bench.plan.peers else []
    rates = defaultdict(list)
    contenders = [today, released, Cronce(), *peers]
    # There and back, so that a machine that grows slower or faster favours none.
    for contender in (*contenders, *reversed(contenders)):
        rates[contender].append(bench.queue(contender, bench.plan.messages)["per_second"])
    rate = {contender: statistics.mean(its) for contender, its in rates.items()}

    def finding(ours: Cronce, limit: float, theirs: Contender) -> Finding:
        measure = f"a queue, {'1,000 places' if ours.places else 'default settings'}"
        return Finding(measure, rate[ours], "tasks/s", limit, True, rate[theirs], against=theirs.name)

    yield finding(today, 2, released)
    if peers:
        yield finding(Cronce(), 0.7, peers[0])
        yield finding(Cronce(), 1, max(peers[1:], key=rate.get))


def items(bench: Bench) -> Iterator[Finding]:
    """a fan-out with default settings, beside the last release"""
    today, released, count = Cronce(places=None), Cronce.last_release(places=None), bench.plan.messages
    seconds = {today: 0.0, released: 0.0}
    for contender in (today, released, released, today):
        seconds[contender] += _fan_out_seconds(bench, count, contender)
    ours, theirs = (2 * count / took for took in seconds.values())
    yield Finding("a fan-out, default settings", ours, "items/s", 2, True, theirs, against=released.name)


def backlog(bench: Bench) -> Iterator[Finding]:
    """the pace of claims from a long queue against a short one"""
    tasks, waiting = bench.plan.tasks, bench.plan.backlog
    short, long = (bench.queue(Cronce(), tasks, size)["per_second"] for size in (tasks, waiting))
    measure = f"queue throughput, {waiting:,} waiting"
    yield Finding(measure, long, "tasks/s", 0.8, at_least=True, reference=short, against=f"{tasks:,} waiting")


def fan_out(bench: Bench) -> Iterator[Finding]:
    """a fan-out against one a tenth of its size"""
    items = bench.plan.tasks
    small, large = (_fan_out_seconds(bench, size, Cronce()) for size in (items, items * 10))
    yield Finding(
        f"fan-out of {items * 10:,} items", large, "s", 12, reference=small, against=f"{items:,} items"
    )


def _fan_out_seconds(bench: Bench, items: int, contender: Cronce) -> float:
    with fresh_rig() as rig:
        job = {"call": "benchmarks.probe:shard", "for_each": {"shards": items}}
        contender.declare(rig, {"spread": job})
        before, began = rig.meters(), time.perf_counter()
        rig.cluster.cli("trigger", "spread", "--wait", timeout=1800)
        seconds = time.perf_counter() - began
        figures = rig.used_since(before, items) | tally(rig.starts.read(), items)
    bench.record("fan-out", contender, items, seconds=seconds, per_second=items / seconds, **figures)
    return seconds
