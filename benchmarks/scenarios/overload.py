"""More slots than the machine can start: no-op jobs that are all due every second."""

import math
import signal
import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.contenders import Cronce
from benchmarks.findings import Finding
from benchmarks.rig import UNLIMITED, Rig, fresh_rig
from benchmarks.starts import Start, tally
from benchmarks.trials import Bench, Trial, announce, sleep_until
from tests.support import wait_for

_JOB = {"schedule": "* * * * * *", "call": "benchmarks.probe:scheduled"}
_HELD, _GROWTH, _MOST_STEPS = 0.99, 1.25, 8
_WARM_UP, _TO_CALM_DOWN = 6, 15
_NORMAL_LATENESS = 0.5


def overload(bench: Bench) -> Iterator[Finding]:
    """starts per second at twice and four times the rate that the machine holds"""
    held = _held_rate(bench)
    for times in (2, 4):
        trial = load(bench, held * times, then=held // 4 if times == 4 else 0)
        measure = f"{times} times the rate that is held"
        yield Finding(measure, trial["per_second"], "runs/s", 0.8, True, reference=held, against="held")
    # In strict turns, a job waits for as long as all the jobs take to start once.
    in_turns = held * 4 / trial["per_second"]
    yield Finding("… the longest wait", trial["longest_wait"], "s", 2, reference=in_turns, against="one turn")
    yield Finding("… slots not in history exactly once", trial["unaccounted"], "", 0)
    yield Finding("… until lateness is normal after the load", trial["calm_after"], "s", 10)


def _held_rate(bench: Bench) -> int:
    """The most jobs that all start, in steps of a quarter."""

    def holds(jobs: int) -> bool:
        return load(bench, jobs)["per_second"] >= _HELD * jobs

    jobs = bench.plan.jobs
    rising = holds(jobs)
    for _ in range(_MOST_STEPS):
        following = round(jobs * _GROWTH if rising else jobs / _GROWTH)
        if holds(following) != rising:
            return min(jobs, following)
        jobs = following
    return jobs


def load(bench: Bench, jobs: int, then: int = 0, places: int = UNLIMITED) -> Trial:
    """With `then`, only so many of the jobs are left afterwards."""
    announce(Cronce(), f"{jobs:,} jobs every second")
    with fresh_rig() as rig:
        _declare(rig, jobs, places)
        rig.start_cronce()
        begin = math.ceil(time.time()) + _WARM_UP
        end = begin + bench.plan.watch
        sleep_until(begin)
        before = rig.meters()
        sleep_until(end)
        starts = [start for start in rig.starts.read() if begin <= start.time < end]
        figures = rig.used_since(before, max(len(starts), 1))
        figures |= {"per_second": len(starts) / (end - begin)}
        figures |= {"longest_wait": _longest_wait(starts, jobs, begin, end)}
        if then:
            figures |= {"calm_after": _calm_after(rig, then, places), "unaccounted": _unaccounted(rig)}
        doubled = tally(rig.starts.read(), 0)["doubled"]
    return bench.record("every second", Cronce(), jobs, **figures, doubled=doubled)


def _declare(rig: Rig, jobs: int, places: int) -> None:
    rig.cluster.write({f"job-{n}": _JOB for n in range(jobs)}, max_running_per_node=places)


def _longest_wait(starts: list[Start], jobs: int, begin: float, end: float) -> float:
    last = dict.fromkeys((f"job-{n}" for n in range(jobs)), begin)
    longest = 0.0
    for start in sorted(starts, key=lambda start: start.time):
        longest, last[start.what] = max(longest, start.time - last[start.what]), start.time
    return max(longest, end - min(last.values()))


def _calm_after(rig: Rig, jobs: int, places: int) -> float:
    """From taking the other jobs away, until the slot from which all of these start promptly."""
    _declare(rig, jobs, places)
    eased = time.time()
    for node in rig.cluster.nodes:
        node.signal(signal.SIGHUP)
    slots = range(math.ceil(eased), math.ceil(eased) + _TO_CALM_DOWN)
    sleep_until(slots[-1] + 1)
    prompt = defaultdict(set)
    for start in rig.starts.read():
        if start.time - start.slot < _NORMAL_LATENESS:
            prompt[start.slot].add(start.what)
    names = {f"job-{n}" for n in range(jobs)}
    late = [slot for slot in slots if not names <= prompt[slot]]
    return math.inf if slots[-1] in late else max(late, default=slots[0] - 1) + 1 - eased


def _unaccounted(rig: Rig) -> int:
    """The jobs whose records do not cover each slot up to their cursor once."""
    for node in rig.cluster.nodes:
        node.stop()
    db, covered = rig.cluster.db, defaultdict(list)
    if db.job_locks.find_one({"owed.0": {"$exists": True}}):
        rig.cluster.write({})  # A node with no jobs still copies what the locks owe.
        rig.start_cronce(1)
        wait_for(lambda: not db.job_locks.find_one({"owed.0": {"$exists": True}}), 60)
    for run in db.runs.find({}, ["job", "slot", "count"]):
        first = int(run["slot"].timestamp())
        covered[run["job"]] += range(first, first + run["count"])
    wrong = 0
    for lock in db.job_locks.find({}, ["created_at", "next_slot"]):
        decided = range(int(lock["created_at"].timestamp()) + 1, int(lock["next_slot"].timestamp()))
        wrong += sorted(covered[lock["_id"]]) != list(decided)
    return wrong
