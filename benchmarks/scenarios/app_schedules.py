"""The schedules that applications own: very many at rest, a burst, and a flood."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import cronce
from benchmarks.contenders import Cronce, CronceByKey
from benchmarks.findings import Finding
from benchmarks.peers import Dbos
from benchmarks.rig import Rig, fresh_rig
from benchmarks.starts import percentile, tally
from benchmarks.trials import Bench, announce, sleep_until
from tests.support import wait_for

_KEYED = {"call": "benchmarks.probe:keyed"}
_AT_ONCE = 10_000
_SETTLE_SECONDS = 5
_ZONES = ("UTC", "Europe/Berlin", "Asia/Tokyo", "America/New_York")
_YAML_JOBS = 10


def at_rest(bench: Bench) -> Iterator[Finding]:
    """a node beside a million schedules that are not due"""
    count, seconds = bench.plan.backlog, bench.plan.idle
    announce(Cronce(nodes=1), f"{count:,} schedules that are not due")
    with fresh_rig() as empty, fresh_rig() as full:
        rigs = {empty: 0, full: count}
        for rig, size in rigs.items():
            _declare(Cronce(nodes=1), rig, {"report": _KEYED})
            with cronce.Client(rig.cluster.uri) as client:
                _store(size, lambda numbers, c=client: c.schedule_many("report", map(_yearly, numbers)))
        time.sleep(_SETTLE_SECONDS)
        before = {rig: (rig.requests(), rig.examined()) for rig in rigs}
        time.sleep(seconds)
        none, many = ((rig.requests() - before[rig][0]) / seconds for rig in rigs)
        examined = (full.examined() - before[full][1]) / seconds
        less, more = (rig.memory_mb() for rig in rigs)
        began = time.perf_counter()
        full.cluster.cli("status")
        status = time.perf_counter() - began
    beside = f"beside {count:,} schedules"
    yield Finding(f"a node's memory {beside}", more, "MB", 1.2, reference=less, against="none")
    yield Finding(f"a node's requests {beside}", many, "a second", 1.2, reference=none, against="none")
    yield Finding(f"index entries read {beside}", examined, "a second", 100)
    yield Finding(f"`cronce status` {beside}", status, "s", 1)


def storing(bench: Bench) -> Iterator[Finding]:
    """`schedule_many` against `enqueue_many`"""
    count, rates = bench.plan.runs, defaultdict(list)
    announce(Cronce(nodes=1), f"storing {count:,} schedules and as many messages")
    for way in ("schedule", "enqueue", "enqueue", "schedule"):
        with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
            _declare(Cronce(nodes=1), rig, {"report": _KEYED})
            client.pause("report")
            stores = {
                "schedule": lambda numbers: client.schedule_many("report", map(_yearly, numbers)),
                "enqueue": lambda numbers: client.enqueue_many("report", ({"id": n} for n in numbers)),
            }
            rates[way].append(count / _store(count, stores[way]))
    ours, theirs = (statistics.mean(rates[way]) for way in ("schedule", "enqueue"))
    yield Finding("`schedule_many`", ours, "a second", 0.5, True, theirs, against="`enqueue_many`")


def burst(bench: Bench) -> Iterator[Finding]:
    """schedules that are due together, beside DBOS and as many jobs in YAML"""
    count = bench.plan.jobs // 5
    ours, measure = bench.bursts(CronceByKey(), count)["p99_ms"], f"p99 lateness, {count:,} schedules"
    bench.bursts(CronceByKey(places=None), count)
    bench.bursts(Cronce(), count)
    yield Finding(measure, ours, "ms", 40)
    if bench.plan.peers:
        yield Finding(
            measure, ours, "ms", 0.1, reference=bench.bursts(Dbos(), count)["best_p99_ms"], against="DBOS"
        )


def flood(bench: Bench) -> Iterator[Finding]:
    """very many schedules in one second, against a queue, and beside jobs that are due every second"""
    count, defaults = bench.plan.runs, Cronce(places=None)
    before = bench.queue(defaults, count)
    floods = [_flood(bench, defaults, count) for _ in range(2)]
    queues = before, bench.queue(defaults, count)
    ours, theirs = (statistics.mean(trial["per_second"] for trial in trials) for trials in (floods, queues))
    yield Finding(f"{count:,} schedules at once", ours, "runs/s", 0.5, True, theirs, against="a queue")
    yield Finding(
        "… slots of YAML jobs that did not run", sum(each["yaml_missing"] for each in floods), "", 0
    )
    yield Finding("… their p99 lateness", max(each["yaml_p99_ms"] for each in floods), "ms", 500)


def _flood(bench: Bench, contender: Cronce, count: int) -> dict:
    announce(contender, f"{count:,} schedules in one second")
    tick = {"schedule": "* * * * * *", "call": "benchmarks.probe:scheduled"}
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        _declare(contender, rig, {"report": _KEYED} | {f"tick-{n}": tick for n in range(_YAML_JOBS)})
        slot = math.ceil(time.time() + 3 + count / 8000)
        daily = {"cron": datetime.fromtimestamp(slot, UTC).strftime("%S %M %H * * *")}
        _store(count, lambda ns: client.schedule_many("report", [daily | {"key": f"key-{n}"} for n in ns]))
        rig.cluster.server.client.admin.command("fsync")
        if time.time() > slot:
            raise RuntimeError("the schedules were not all stored before their slot")
        sleep_until(slot - 0.5)
        before = rig.meters()
        list(rig.await_starts(rig.starts.count() + count))
        wait_for(lambda: not rig.cluster.db.tasks.find_one({"state": "ready"}), 60)
        used = rig.used_since(before, count)
        time.sleep(1.5)  # For doubles, and the last of the jobs' slots, to show.
        starts = rig.starts.read()
    ours = [start for start in starts if start.what.startswith("key-")]
    ended = max(start.time for start in ours)
    slots = range(slot, math.floor(ended) + 1)
    others = [start for start in starts if start.slot in slots and start.what.startswith("tick-")]
    return bench.record(
        "flood",
        contender,
        count,
        per_second=len(ours) / (ended - slot),
        yaml_missing=tally(others, _YAML_JOBS * len(slots))["missing"],
        yaml_p99_ms=1000 * percentile(sorted(start.time - start.slot for start in others), 0.99),
        **used,
        **tally(ours, count),
    )


def _declare(contender: Cronce, rig: Rig, jobs: dict) -> None:
    rig.cluster.allow_new_features()
    contender.declare(rig, jobs)


def _yearly(number: int) -> dict:
    """Half a year away, at 1,440 times of day in four zones."""
    month = (datetime.now(UTC).month + 5) % 12 + 1
    cron = f"{number % 60} {number // 60 % 24} 1 {month} *"
    return {
        "key": f"key-{number}",
        "cron": cron,
        "timezone": _ZONES[number // 1440 % 4],
        "payload": {"id": number},
    }


def _store(count: int, store: Callable[[range], object]) -> float:
    """Returns the seconds that it took."""
    began = time.perf_counter()
    for first in range(0, count, _AT_ONCE):
        store(range(first, min(first + _AT_ONCE, count)))
    return time.perf_counter() - began
