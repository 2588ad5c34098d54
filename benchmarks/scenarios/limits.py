"""Queues with a rate limit, and with priorities."""

import bisect
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import cronce
from benchmarks.contenders import Cronce
from benchmarks.findings import Finding
from benchmarks.rig import fresh_rig
from benchmarks.trials import Bench, announce

_DEFAULTS = Cronce(places=None)
_FAR = replace(_DEFAULTS, round_trip_ms=20)


def rate_limit(bench: Bench) -> Iterator[Finding]:
    """how near a backlog comes to its `rate_limit`, and that it never passes it"""
    seconds = bench.plan.watch
    cases = [(5, _DEFAULTS), (100, _DEFAULTS), (max(bench.plan.jobs, 200), _DEFAULTS), (100, _FAR)]
    for limit, contender in cases:
        announce(contender, f"a backlog under {limit}/s")
        with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
            rig.cluster.allow_new_features()
            contender.declare(rig, {"call": {"call": "benchmarks.probe:queued", "rate_limit": f"{limit}/s"}})
            client.pause("call")
            client.enqueue_many("call", range(limit * (seconds + 1)))
            client.resume("call")
            list(rig.await_starts(limit * (seconds + 1)))
            time.sleep(0.25)
            times = sorted(start.time for start in rig.starts.read())
        # From each start of the first window to the same one of the last, so that no part window counts.
        took = statistics.mean(times[-limit:]) - statistics.mean(times[:limit])
        most = max(bisect.bisect_left(times, start + 1) - number for number, start in enumerate(times))
        away = f", with MongoDB {contender.round_trip_ms} ms away" if contender.round_trip_ms else ""
        measure, against = f"a backlog under `rate_limit: {limit}/s`{away}", "the limit"
        yield Finding(measure, (len(times) - limit) / took, "a second", 0.9, True, limit, against)
        yield Finding("… the most in any second", most, "", 1, reference=limit, against=against)


def priorities(bench: Bench) -> Iterator[Finding]:
    """a queue whose messages have priorities, against one whose have none"""
    mixed, rates = replace(_DEFAULTS, priorities=(-5, 5, 0)), defaultdict(list)
    for contender in (mixed, _DEFAULTS, _DEFAULTS, mixed):
        rates[contender].append(bench.queue(contender, bench.plan.messages)["per_second"])
    ours, plain = (statistics.mean(rates[contender]) for contender in (mixed, _DEFAULTS))
    yield Finding("a queue with priorities", ours, "tasks/s", 0.8, True, plain, against="none")
