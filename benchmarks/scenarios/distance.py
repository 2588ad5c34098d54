"""MongoDB behind a proxy with a round trip and a bandwidth."""

from collections.abc import Iterator

from benchmarks.contenders import Cronce
from benchmarks.findings import Finding
from benchmarks.trials import Bench

_ROUND_TRIPS_MS = (2, 20)
# A reserved burst needs a read and a write at its slot. The third is for the luck of the timers.
_TRIPS_AT_A_SLOT = 3


def distance(bench: Bench) -> Iterator[Finding]:
    """lateness and queue throughput with MongoDB 0, 2 and 20 ms away"""
    plan = bench.plan

    def measure(round_trip_ms: int) -> tuple[float, float]:
        lateness = bench.bursts(Cronce(round_trip_ms=round_trip_ms), plan.jobs)["p99_ms"]
        queue = bench.queue(Cronce(places=None, round_trip_ms=round_trip_ms), plan.messages)
        return lateness, queue["per_second"]

    near_ms, near_rate = measure(0)
    for trip in _ROUND_TRIPS_MS:
        late_ms, rate = measure(trip)
        allowed, against = near_ms + _TRIPS_AT_A_SLOT * trip, "0 ms, and three round trips"
        yield Finding(f"p99 lateness, {trip} ms away", late_ms, "ms", 1.5, reference=allowed, against=against)
        yield Finding(f"a queue, {trip} ms away", rate, "tasks/s", 0.5, True, near_rate, against="0 ms")
