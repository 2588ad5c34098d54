"""Steps that follow one parent or join two. Each passes a result on."""

import math
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import cronce
from benchmarks.contenders import Cronce, every
from benchmarks.findings import Finding
from benchmarks.rig import Rig, fresh_rig
from benchmarks.starts import Start, percentile, tally
from benchmarks.trials import Bench, Trial, announce, sleep_until, slots_after_warm_up
from tests.support import wait_for

_STEP = {"call": "benchmarks.probe:step"}
# Each step, with its parents. The last is the one that is timed.
CHAIN = {"first": [], "second": ["first"]}
DIAMOND = {"root": [], "left": ["root"], "right": ["root"], "join": ["left", "right"]}
_SHAPES = {"a follower": CHAIN, "a join": DIAMOND}
_WARM_UP_ROUNDS = 6
_SETTLE_SECONDS = 3

Shape = dict[str, list[str]]


def steps(bench: Bench) -> Iterator[Finding]:
    """the time from a last parent's end to the start of a follower, and of a join"""
    for name, trial in step_waits(bench, Cronce(places=None)).items():
        yield Finding(f"median wait of {name} after its last parent", trial["p50_ms"], "ms", 50)


def pipelines(bench: Bench) -> Iterator[Finding]:
    """many diamonds that are due together, against a tenth as many"""
    many, few = bench.plan.pipelines, max(bench.plan.pipelines // 10, 1)
    trials = defaultdict(list)
    # There and back, so that a machine that grows slower or faster favours neither.
    for count in (few, many, many, few):
        trials[count].append(diamonds_at_once(bench, Cronce(), count))
    measures = (
        ("ms_by_burst", "until the last join ends", "ms"),
        ("operations_by_burst", "MongoDB operations", ""),
    )
    for figure, words, unit in measures:
        large, small = (
            statistics.median(x for trial in trials[n] for x in trial[figure]) for n in (many, few)
        )
        yield Finding(
            f"{many} pipelines at once, {words}", large, unit, 12, reference=small, against=f"{few} pipelines"
        )


def step_waits(bench: Bench, contender: Cronce) -> dict[str, Trial]:
    """One pipeline at a time, and the two shapes in turn."""
    rounds, dice = bench.plan.pipelines, random.Random(1)
    announce(contender, f"{rounds} followers and {rounds} joins")
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        rig.cluster.allow_new_features()
        contender.declare(rig, _jobs(CHAIN) | _jobs(DIAMOND))
        for number in range(_WARM_UP_ROUNDS + rounds):
            if number == _WARM_UP_ROUNDS:
                warm = time.time()
            for shape in _SHAPES.values():
                _run_once(rig, client, shape)
                # For the last to be wound up. It varies, or the rounds could fall in with a node's polling.
                time.sleep(dice.uniform(0.05, 0.15))
        time.sleep(1)  # For doubles to show.
        starts = [start for start in rig.starts.read() if start.time > warm]
    trials = {}
    for name, shape in _SHAPES.items():
        its = [start for start in starts if start.what.partition("/")[0] in shape]
        waits = waits_ms(its, shape, rounds)
        figures = {
            "p50_ms": percentile(waits, 0.5),
            "overall_p99_ms": percentile(waits, 0.99),
            "max_ms": waits[-1],
        }
        trials[name] = bench.record(
            f"wait of {name}", contender, rounds, **figures, **tally(its, rounds * len(shape))
        )
    return trials


def waits_ms(starts: list[Start], shape: Shape, rounds: int) -> list[float]:
    """Of the shape's last step, ascending. A step does nothing after its note, so that is its end too."""
    times = defaultdict(dict)
    for start in starts:
        job, _, pipeline = start.what.partition("/")
        times[pipeline].setdefault(job, start.time)
    *_, last = shape
    whole = (at for at in times.values() if at.keys() == shape.keys())
    waits = sorted((at[last] - max(at[parent] for parent in shape[last])) * 1000 for at in whole)
    return waits + [math.inf] * (rounds - len(waits))


def diamonds_at_once(bench: Bench, contender: Cronce, count: int) -> Trial:
    period, names = bench.plan.period, [f"-{n}" for n in range(count)]
    announce(contender, f"{count} diamonds every {period} s")

    def jobs(**keys: str) -> dict[str, Any]:
        return {job: its for name in names for job, its in _jobs(DIAMOND, name, **keys).items()}

    with fresh_rig() as rig:
        rig.cluster.allow_new_features()
        # What idle nodes ask of MongoDB would flatter the ratio, so it is measured first and taken off.
        contender.declare(rig, jobs())
        time.sleep(_SETTLE_SECONDS)
        (idle,) = _operations(rig, [time.time(), time.time() + period])
        contender.redeclare(rig, jobs(schedule=every(period)))
        wait_for(rig.starts.count, 60)
        slots = slots_after_warm_up(period, bench.plan.bursts)
        # Whole periods, so that reserving ahead and tidying up afterwards are both paid for.
        bounds = [slot - period / 5 for slot in (*slots, slots[-1] + period)]
        sleep_until(bounds[0])
        before = rig.meters()
        operations = [each - idle for each in _operations(rig, bounds)]
        used = rig.used_since(before, runs := count * len(DIAMOND) * len(slots))
        sleep_until(slots[-1] + 2 * period - period / 5)  # For what is late to show as late, not as missing.
        starts = [start for start in rig.starts.read() if start.slot in slots]
    joins = [[s.time for s in starts if s.slot == slot and s.what.startswith("join")] for slot in slots]
    took = [
        (max(ends) - slot) * 1000 if len(ends) >= count else math.inf
        for slot, ends in zip(slots, joins, strict=True)
    ]
    figures = {"ms_by_burst": took, "operations_by_burst": operations, "idle_operations": idle}
    return bench.record("diamonds", contender, count, **figures, **used, **tally(starts, runs))


def _jobs(shape: Shape, suffix: str = "", **root_keys: str) -> dict[str, Any]:
    jobs = {}
    for job, parents in shape.items():
        after = [parent + suffix for parent in parents]
        jobs[job + suffix] = _STEP | ({"after": after if after[1:] else after[0]} if after else root_keys)
    return jobs


def _run_once(rig: Rig, client: cronce.Client, shape: Shape) -> None:
    """It watches the file, since asking MongoDB would add to the load."""
    wanted = rig.starts.count() + len(shape)
    client.trigger(next(iter(shape)))
    wait_for(lambda: rig.starts.count() >= wanted, 60, what="a pipeline to end", interval=0.02)


def _operations(rig: Rig, bounds: list[float]) -> list[int]:
    """Between each two of these times."""
    totals = []
    for bound in bounds:
        sleep_until(bound)
        totals.append(rig.operations())
    return [later - earlier for earlier, later in pairwise(totals)]
