"""Many jobs, many nodes, many queues and a long history."""

import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx

import cronce
from benchmarks.contenders import Cronce
from benchmarks.findings import Finding
from benchmarks.rig import NODES, Rig, fresh_rig
from benchmarks.starts import tally
from benchmarks.trials import Bench, announce, sleep_until
from cronce.local.ports import LOOPBACK
from tests.support import wait_for
from tests.support.cluster import CRONCE
from tests.support.processes import port_of

_PROBE = "benchmarks.probe:scheduled"
_SECONDS_ALLOWED = {
    "start-up": 10,
    "a reload of one job": 3,
    "the first page of `status`": 1,
    "the dashboard": 1,
}
_SETTLE_SECONDS = 3
_SPREAD_JOBS = 20
_LINES_A_PAGE = 50


def many_jobs(bench: Bench) -> Iterator[Finding]:
    """start-up, a reload and the first page, with fifty times the jobs, each on its own schedule"""
    count = bench.plan.jobs * 50
    few, many = with_jobs(count // 10), with_jobs(count)
    for step, allowed in _SECONDS_ALLOWED.items():
        measure = f"{step}, {count:,} schedules"
        yield Finding(measure, many[step], "s", allowed)
        yield Finding(measure, many[step], "s", 12, reference=few[step], against=f"{count // 10:,}")
    examined = "locks that a look for due slots examines"
    yield Finding(f"{examined}, of {count:,} that are not due", many["examined"], "", 0)


def with_jobs(count: int) -> dict[str, float]:
    announce(Cronce(nodes=1), f"{count:,} schedules")
    hour = datetime.now(UTC).hour + 2
    jobs = {
        f"job-{n}": {"schedule": f"{n % 60} {n // 60 % 60} {(hour + n // 3600) % 24} * * *", "call": _PROBE}
        for n in range(count)
    }
    with fresh_rig() as rig:
        cluster = rig.cluster
        cluster.write(jobs)
        began = time.perf_counter()
        [node] = rig.start_cronce(1, "--log-format", "json", "--http", f"{LOOPBACK}:0")
        figures = {"start-up": time.perf_counter() - began}
        port = port_of(node.pid)
        time.sleep(_SETTLE_SECONDS)

        before = cluster.lock("job-0")["definition"]
        cluster.write(jobs | {"job-0": jobs["job-0"] | {"timeout": "1m"}})
        began = time.perf_counter()
        node.signal(signal.SIGHUP)  # It takes the wait for the file watcher out of the figure.
        wait_for(lambda: cluster.lock("job-0")["definition"] != before, 300, interval=0.02)
        figures["a reload of one job"] = time.perf_counter() - began
        time.sleep(_SETTLE_SECONDS)

        figures["the first page of `status`"] = _seconds(lambda: _first_lines(rig, "status"))
        figures["the dashboard"] = _seconds(lambda: _get(port, "/"))
        return figures | {"examined": _examined_by_a_look(rig)}


def _first_lines(rig: Rig, command: str) -> None:
    with subprocess.Popen([*CRONCE, command], env=rig.cluster.env, stdout=subprocess.PIPE) as process:
        lines = [process.stdout.readline() for _ in range(_LINES_A_PAGE)]
        process.kill()
    if not lines[-1]:
        raise RuntimeError(f"`cronce {command}` printed less than a page")


def _examined_by_a_look(rig: Rig) -> int:
    db, looks = rig.cluster.db, {"command.filter.next_slot": {"$exists": True}}
    db.command("profile", 2)
    return wait_for(lambda: db.system.profile.find_one(looks), 60, interval=0.5)["docsExamined"]


def many_nodes(bench: Bench) -> Iterator[Finding]:
    """requests per run with many nodes, a third of which have died unnoticed"""
    few, many = (requests_per_run(bench, nodes) for nodes in (NODES, bench.plan.nodes))
    measure = f"requests per run, {bench.plan.nodes} nodes"
    yield Finding(measure, many, "", 2, reference=few, against=f"{NODES} nodes")


def requests_per_run(bench: Bench, count: int) -> float:
    """Over and above those of the same nodes at rest. No two jobs are due together."""
    announce(Cronce(nodes=count), f"{_SPREAD_JOBS} jobs, one every half second")
    job = {"call": _PROBE, "jitter": "400ms"}
    jobs = {f"job-{n}": job | {"schedule": f"{n // 2}-59/10 * * * * *"} for n in range(_SPREAD_JOBS)}
    seconds = 10 * max(bench.plan.watch // 10, 1)

    def requests() -> tuple[int, range]:
        sleep_until(begin := int(time.time()) + _SETTLE_SECONDS)
        before = rig.requests()
        sleep_until(begin + seconds)
        return rig.requests() - before, range(begin, begin + seconds)

    with fresh_rig() as rig:
        # With so long a lease, the dead keep their turns.
        rig.cluster.write(jobs, lease="30m")
        nodes = rig.start_cronce(count)
        time.sleep(2 * _SETTLE_SECONDS)
        dead = sorted(nodes, key=lambda node: node.name)[::NODES]
        for node in dead:
            wait_for(lambda node=node: not rig.cluster.db.job_locks.find_one({"owner": node.name}), 60)
            node.lose_host()
        at_work, slots = requests()
        time.sleep(_SETTLE_SECONDS)
        starts = [start for start in rig.starts.read() if start.slot in slots]
        rig.cluster.db.job_locks.update_many({}, {"$set": {"next_slot": None}})
        rig.cluster.write({name: job | {"enabled": False} for name, job in jobs.items()}, lease="30m")
        time.sleep(3 * _SETTLE_SECONDS)
        at_rest, _ = requests()
    each = (at_work - at_rest) / len(starts)
    figures = {"requests": each, "requests_a_second_at_rest": at_rest / seconds}
    figures |= {"max_ms": 1000 * max(start.time - start.slot for start in starts)}
    bench.record("spread", Cronce(nodes=count), _SPREAD_JOBS, **figures, doubled=tally(starts, 0)["doubled"])
    return each


def metrics(bench: Bench) -> Iterator[Finding]:
    """the requests behind `/metrics`, with ten times the queues"""
    queues = max(bench.plan.jobs // 10, 10)
    few, many = (_requests_per_scrape(count) for count in (queues // 10, queues))
    measure = f"requests for `/metrics`, {queues} queues"
    yield Finding(measure, many, "", 1, reference=few, against=f"{queues // 10} queues")


def _requests_per_scrape(queues: int) -> int:
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        rig.cluster.write({f"queue-{n}": {"call": _PROBE} for n in range(queues)})
        [node] = rig.start_cronce(1, "--http", f"{LOOPBACK}:0")
        port = port_of(node.pid)
        for n in range(queues):
            client.enqueue(f"queue-{n}", delay=3600)
        counts = []
        for _ in range(9):
            before = rig.requests()
            _get(port, "/metrics")
            counts.append(rig.requests() - before - 1)
        return min(counts)  # The node's own requests fall into some.


def history(bench: Bench) -> Iterator[Finding]:
    """the latest runs in a rare state, from a long history"""
    count, now = bench.plan.backlog, datetime.now(UTC)
    rare = ("failed", "timed_out", "lost", "cancelled", "missed", "skipped", "running")
    with fresh_rig() as rig, cronce.Client(rig.cluster.uri) as client:
        rig.cluster.write({"job": {"call": _PROBE}})
        [node] = rig.start_cronce(1, "--http", f"{LOOPBACK}:0")
        port = port_of(node.pid)
        client.wait(client.trigger("job"), 60)
        record = rig.cluster.db.runs.find_one()
        rig.cluster.db.runs.insert_many(
            record
            | {"_id": f"{n}.1", "run_id": f"{n}.1", "recorded_at": now - timedelta(seconds=n / 10)}
            | {"state": rare[count - 1 - n] if count - n <= len(rare) else "succeeded"}
            for n in range(count)
        )
        slowest = max(
            _seconds(partial(_find_run, port, state=state, **job))
            for job in ({}, {"job": "job"})
            for state in (*rare, "succeeded")
        )
    yield Finding(f"history by state, {count:,} runs", slowest, "s", 0.2)


def _find_run(port: int, **which: str) -> None:
    if which["state"] not in _get(port, "/api/runs", **which).text:
        raise RuntimeError(f"history has no run for {which}")


def _get(port: int, path: str, **query: str) -> httpx.Response:
    url = f"http://{LOOPBACK}:{port}{path}"
    return httpx.get(url, params=query, timeout=120, trust_env=False, verify=False).raise_for_status()


def _seconds(action: Callable[[], object]) -> float:
    took = []
    for _ in range(3):
        began = time.perf_counter()
        action()
        took.append(time.perf_counter() - began)
    return statistics.median(took)
