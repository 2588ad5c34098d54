"""The two measurements that every contender takes: bursts of scheduled jobs, and draining a queue."""

import math
import statistics
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from benchmarks.contenders import Contender, Cronce
from benchmarks.plan import Plan
from benchmarks.probe import STARTS_VARIABLE
from benchmarks.rig import Rig, fresh_rig
from benchmarks.starts import Start, percentile, tally
from tests.support import wait_for

Trial = dict[str, Any]


@dataclass
class Bench:
    """One run of the benchmarks. Scenarios that need the same trial share it."""

    plan: Plan
    trials: list[Trial] = field(default_factory=list)
    _bursts: dict[tuple[Contender, int, int, int], Trial] = field(default_factory=dict)

    def record(self, kind: str, contender: Contender, size: int, **figures: Any) -> Trial:
        trial = {"kind": kind, "contender": contender.name, "settings": contender.settings, "size": size}
        self.trials.append(trial | figures)
        return self.trials[-1]

    def bursts(self, contender: Contender, jobs: int, period: int = 0, count: int = 0) -> Trial:
        period, count = period or self.plan.period, count or self.plan.bursts
        if (key := (contender, jobs, period, count)) not in self._bursts:
            announce(contender, f"{jobs:,} jobs every {period} s")
            with fresh_rig() as rig:
                contender.schedule(rig, jobs, period)
                (figures,) = _measure_bursts({rig: 0}, jobs, period, count)
            self._bursts[key] = self.record("bursts", contender, jobs, **figures)
        return self._bursts[key]

    def alternating_bursts(self, first: Cronce, second: Cronce) -> dict[Cronce, Trial]:
        """Both run at once, half a period apart, since a machine's speed drifts from minute to minute."""
        jobs, period = self.plan.jobs, self.plan.period
        with fresh_rig() as one, fresh_rig() as other:
            offsets = {one: 0, other: period // 2}
            for contender, rig in ((first, one), (second, other)):
                announce(contender, f"{jobs:,} jobs every {period} s, beside the other release")
                contender.schedule(rig, jobs, period, offsets[rig])
            # Twice the usual number, as a difference of a tenth is to be told from noise.
            figures = _measure_bursts(offsets, jobs, period, 2 * self.plan.bursts)
        pairs = zip((first, second), figures, strict=True)
        return {contender: self.record("paired bursts", contender, jobs, **its) for contender, its in pairs}

    def alternating_commands(self, *contenders: Contender) -> list[Trial]:
        """Short commands that are due together. The contenders take turns, for the same reason."""
        count, period = self.plan.commands, min(self.plan.period, 5)
        line = 'exec date "+{} 0 %s.%N" >> "$' + STARTS_VARIABLE + '"'
        commands = {f"job-{n}": line.format(n) for n in range(count)}
        bursts: dict[Contender, list[list[float]]] = {contender: [] for contender in contenders}
        for contender in (*contenders, *reversed(contenders)):
            announce(contender, f"{count} commands every {period} s")
            with fresh_rig() as rig:
                contender.schedule_commands(rig, commands, period)
                wait_for(rig.starts.count, 60)
                slots = slots_after_warm_up(period, self.plan.bursts)
                sleep_until(slots[-1] + period * 0.9)
                starts = [each._replace(slot=int(each.time) // period * period) for each in rig.starts.read()]
            bursts[contender] += [_lateness_ms(starts, slot, count) for slot in slots]
        return [
            self.record(
                "commands", contender, count, **_figures(its), missing=sum(b.count(math.inf) for b in its)
            )
            for contender, its in bursts.items()
        ]

    def queue(self, contender: Contender, tasks: int, waiting: int = 0) -> Trial:
        """The time from releasing `waiting` tasks until `tasks` of them have started."""
        waiting = max(waiting, tasks)
        announce(contender, f"{waiting:,} tasks")
        with fresh_rig() as rig:
            release = contender.fill_queue(rig, waiting)
            # Or writing out the backlog, which took a minute to insert, would be charged to the claims.
            rig.cluster.server.client.admin.command("fsync")
            time.sleep(1)
            before, released = rig.meters(), time.time()
            release()
            list(rig.await_starts(tasks))
            used = rig.used_since(before, max(rig.starts.count(), 1))
            time.sleep(1)  # For doubles to show.
            starts = rig.starts.read()
        times = sorted(start.time for start in starts)[:tasks]
        rate = len(times) / (times[-1] - released) if times else 0
        return self.record("queue", contender, waiting, per_second=rate, **used, **tally(starts, tasks))


def slots_after_warm_up(period: int, count: int) -> list[int]:
    warm_up = (int(time.time()) // period + 1) * period
    return [warm_up + period * (n + 1) for n in range(count)]


def sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.time(), 0))


def _measure_bursts(offsets: dict[Rig, int], jobs: int, period: int, count: int) -> list[Trial]:
    """Each rig's jobs are due so many seconds into the period."""
    slots = slots_after_warm_up(period, count)
    # Whole periods, so that polling ahead and tidying up afterwards are both paid for.
    lead = period / 5
    sleep_until(slots[0] - lead)
    before = {rig: rig.meters() for rig in offsets}
    sleep_until(slots[-1] + period - lead)
    used = {rig: rig.used_since(before[rig], jobs * count) for rig in offsets}
    return [
        _judge_bursts(rig, [slot + offset for slot in slots], jobs, period) | used[rig]
        for rig, offset in offsets.items()
    ]


def _judge_bursts(rig: Rig, slots: list[int], jobs: int, period: int) -> Trial:
    last_chance = time.time() + period
    while True:
        starts = [start for start in rig.starts.read() if start.slot in slots]
        counts = tally(starts, jobs * len(slots))
        if not counts["missing"] or time.time() > last_chance:
            break
        time.sleep(0.5)
    return {"period": period} | _figures([_lateness_ms(starts, slot, jobs) for slot in slots]) | counts


def _figures(bursts: list[list[float]]) -> Trial:
    p99s = [percentile(burst, 0.99) for burst in bursts]
    return {
        "p50_ms": statistics.median(percentile(burst, 0.5) for burst in bursts),
        "p99_ms": statistics.median(p99s),
        "best_p99_ms": min(p99s),
        "p99_ms_by_burst": p99s,
        "max_ms": max(burst[-1] for burst in bursts),
    }


def _lateness_ms(starts: list[Start], slot: int, jobs: int) -> list[float]:
    """Ascending. A job that never started is infinitely late."""
    first = {start.what: start.time for start in reversed(starts) if start.slot == slot}
    return sorted((started - slot) * 1000 for started in first.values()) + [math.inf] * (jobs - len(first))


def announce(contender: Contender, work: str) -> None:
    print(f"  {contender.name} ({contender.settings}): {work}", file=sys.stderr)
