"""One kind of work beside much of another, with default settings."""

import math
import time
from collections.abc import Iterator

import cronce
from benchmarks.contenders import Cronce
from benchmarks.findings import Finding
from benchmarks.rig import fresh_rig
from benchmarks.starts import tally
from benchmarks.trials import Bench, announce, sleep_until

_DEFAULTS = Cronce(places=None)
_QUEUED = {"call": "benchmarks.probe:queued"}
_FAR_MS = 40


def full_queue(bench: Bench) -> Iterator[Finding]:
    """a job due every second, beside a queue of slow messages"""
    messages = bench.plan.jobs
    announce(_DEFAULTS, f"{messages:,} messages that sleep")
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        tick = {"schedule": "* * * * * *", "call": "benchmarks.probe:scheduled"}
        _DEFAULTS.declare(rig, {"slow": {"command": "sleep 30"}, "tick": tick})
        client.enqueue_many("slow", list(range(messages)))
        slots = range(first := math.ceil(time.time()), first + bench.plan.watch)
        sleep_until(slots[-1] + 1)
        counts = tally([start for start in rig.starts.read() if start.slot in slots], len(slots))
    yield Finding(f"slots missed beside {messages:,} messages of `sleep 30`", counts["missing"], "", 0)


def idle_queues(bench: Bench) -> Iterator[Finding]:
    """a busy queue, beside many whose messages are not due"""
    others = bench.plan.jobs // 5
    alone, beside = (
        bench.queue(contender, bench.plan.messages)["per_second"]
        for contender in (_DEFAULTS, Cronce(places=None, delayed_queues=others))
    )
    measure = f"a queue beside {others} that are not due"
    yield Finding(measure, beside, "tasks/s", 0.8, at_least=True, reference=alone, against="alone")


def groups(bench: Bench) -> Iterator[Finding]:
    """a trigger, while many groups are at work far from MongoDB"""
    count, far = bench.plan.jobs, Cronce(places=None, round_trip_ms=_FAR_MS)
    announce(far, f"{count:,} groups")
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        far.declare(rig, {"ordered": _QUEUED, "by-hand": {"call": "benchmarks.probe:scheduled"}})
        client.pause("ordered")
        for group in range(count):
            client.enqueue_many("ordered", [f"{group}/{step}" for step in range(5)], group=str(group))
        client.resume("ordered")
        began, waits = time.time(), []
        for _ in range(3):
            time.sleep(0.5)
            asked = time.time()
            client.wait(client.trigger("by-hand"), 120)
            waits.append(max(s.time for s in rig.starts.read() if s.what == "by-hand") - asked)
        list(rig.await_starts(5 * count + len(waits)))
        starts = [start for start in rig.starts.read() if start.what != "by-hand"]
    rate = len(starts) / (max(start.time for start in starts) - began)
    bench.record("groups", far, 5 * count, per_second=rate, **tally(starts, 5 * count))
    yield Finding(f"a trigger's wait beside {count:,} groups, {_FAR_MS} ms away", max(waits), "s", 2)


def followers(bench: Bench) -> Iterator[Finding]:
    """the followers of a queue's messages, beside the last release"""
    released = Cronce.last_release(places=None)
    ours, theirs = (followers_a_second(bench, contender) for contender in (_DEFAULTS, released))
    yield Finding("followers", ours, "runs/s", 10, at_least=True, reference=theirs, against=released.name)


def followers_a_second(bench: Bench, contender: Cronce) -> float:
    parents = bench.plan.tasks
    announce(contender, f"{parents:,} messages with a follower")
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        follower = {"after": "parent", "call": "benchmarks.probe:followed"}
        contender.declare(rig, {"parent": _QUEUED, "follower": follower})
        client.enqueue_many("parent", list(range(parents)))
        began = time.time()
        sleep_until(end := began + bench.plan.watch)
        starts = rig.starts.read()
    followed = [start for start in starts if start.what.startswith("after-") and began <= start.time < end]
    rate = len(followed) / (end - began)
    doubled = tally(starts, 0)["doubled"]
    bench.record("followers", contender, parents, per_second=rate, doubled=doubled)
    return rate
