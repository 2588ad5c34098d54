"""Every page of the dashboard, over a long history."""

import html
import re
import statistics
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import product

import httpx

import cronce
from benchmarks.findings import Finding
from benchmarks.past import APART, KEY, LEFT, Past
from benchmarks.rig import Rig, fresh_rig
from benchmarks.trials import Bench
from cronce.local.ports import LOOPBACK
from cronce.model.listing import Cursor, Place
from cronce.model.run import slot_work
from cronce.operations.paging import Listed, cursor_text
from cronce.text import iso
from tests.support.processes import port_of

Query = dict[str, str]

_SECONDS_ALLOWED = 0.5
_PAGES_FOLLOWED = 5
_AT_ONCE = 10_000
_NEXT = re.compile(r"""<a\b(?=[^>]*\brel="next")[^>]*\bhref="([^"]*)\"""")


def dashboard(bench: Bench) -> Iterator[Finding]:
    """each page of the dashboard over a long history, with the unluckiest of its filters"""
    past = Past(bench.plan.backlog, datetime.now(UTC))
    with fresh_rig() as rig:
        port, task = prepare(rig, past)
        with httpx.Client(base_url=f"http://{LOOPBACK}:{port}", timeout=120, trust_env=False) as site:
            for page, addresses in addresses_by_page(past, task).items():
                seconds, address = slowest(site, addresses)
                print(f"  {page}: of {len(addresses)}, the slowest is {address}", file=sys.stderr)
                yield Finding(f"`{page}`, {past.size:,} runs", seconds, "s", _SECONDS_ALLOWED)


def prepare(rig: Rig, past: Past) -> tuple[int, str]:
    """Returns the dashboard's port, and the id of the last task in a long queue."""
    rig.cluster.write(past.jobs())
    [node] = rig.start_cronce(1, "--http", f"{LOOPBACK}:0")
    db = rig.cluster.db
    db.runs.insert_many(past.records())
    db.tasks.insert_many(past.failed_items())
    db.tasks.insert_many(past.followers())
    db.audit.insert_many(past.audit())
    with cronce.Client(rig.cluster.uri, timeout=120) as client:
        client.pause("mail")
        for first in range(0, past.size // 10, _AT_ONCE):
            numbers = range(first, min(first + _AT_ONCE, past.size // 10))
            tasks = client.enqueue_many("mail", numbers, keys=[f"customer-{n}" for n in numbers])
        never = "2300-01-01T00:00Z"
        client.schedule_many(
            "report", [{"key": f"customer-{n}", "at": never} for n in range(past.size // 100)]
        )
    rig.cluster.server.client.admin.command("fsync")
    return port_of(node.pid), tasks[-1]


def addresses_by_page(past: Past, task: str) -> dict[str, list[httpx.URL]]:
    fan_out, burst = past.fan_out, past.ago(14.5)
    backup, item = f"{slot_work('backup', past.ago(20.4))}.1", f"{past.item(50)}.1"
    ranges = [
        {"from": iso(past.ago(26)), "to": iso(past.ago(25))},
        {"from": iso(past.ago(2)), "to": iso(past.ago(1.999))},  # As the fan-out begins.
        {"from": iso(past.ago(1.99)), "to": iso(past.ago(1.9))},  # While it goes on.
    ]
    jobs, nodes = (
        _each("job", "send", "broken", "export", "backup"),
        _each("node", "node-0", APART, LEFT, "none"),
    )
    states, keys = _each("state", "succeeded", "failed", "skipped", "lost"), _each("key", KEY, "none")
    filters = _combined(jobs, nodes, states) + _combined(jobs[:2], nodes[::2], states[:3], keys[1:])
    in_burst = Cursor(Place(burst, f"{slot_work(past.daily[len(past.daily) // 2], burst)}.1"))
    places = [*ranges, {"to": iso(past.ago(15))}, {"from": iso(past.ago(30))}]
    runs = _combined(filters, [{}, ranges[0]]) + _combined(jobs[::3], nodes[:3], states[:3], places[1:])
    deep = _combined(nodes[:2], states[:2], [{"page": cursor_text(Listed.RUNS, in_burst)}])
    nights = _combined(
        jobs[:3], nodes[:3], states[:3], [*ranges[::2], {"from": iso(past.ago(7))}], [{"were": "under_way"}]
    )
    items = _combined([{"parent": fan_out}], nodes, states)
    spans = _combined(filters, places[4:]) + _combined(jobs[:2], nodes[:3], states[:3], [{}, *ranges])
    soon = [{}, {"from": iso(past.now)}, {"to": iso(past.ago(1))}]
    queues = _combined(
        _each("job", "mail"), nodes[:2], _each("state", "waiting", "set_aside"), keys[:2], soon
    )
    audit = _combined(_each("job", "report", "backup"), _each("action", "schedule", "drain"), [{}, ranges[0]])
    ends = {"from": iso(past.pulses[0]), "to": iso(past.pulses[-1])}
    sought = _each(
        "search", "daily-1", backup, fan_out.removesuffix(".1"), "export@", item, task, "no-such-id"
    )
    return {
        "/": _at("/", sought),
        "/jobs/JOB": [httpx.URL(f"/jobs/{job}") for job in past.jobs() if job not in past.daily[1:]],
        "/jobs/JOB/backfill": [
            httpx.URL(f"/jobs/pulse/{page}", params=ends) for page in ("backfill", "backfill-question")
        ],
        "/runs": _at("/runs", runs + nights + deep + items),
        "/timeline": _at("/timeline", spans),
        "/queues": _at("/queues", queues),
        "/runs/ID": [httpx.URL(f"/runs/{name}") for name in (backup, fan_out, item)],
        "/tasks/ID": [httpx.URL(f"/tasks/{name}") for name in (task, past.item(50))],
        "/nodes": [httpx.URL("/nodes")],
        "/nodes/NAME": [httpx.URL(f"/nodes/{name}") for name in ("node-0", APART, LEFT)],
        "/audit": _at("/audit", audit),
        "/schedules": _at("/schedules", _combined([{"job": "report"}], _each("search", KEY, "none"))),
        "/pipelines": [httpx.URL("/pipelines")],
        "/pipelines/JOB": [httpx.URL(f"/pipelines/{job}") for job in ("extract", "load")],
        "/api/runs": _at(
            "/api/runs", runs + _combined(nodes[:2], states[:2], [{"before": in_burst.place.id}])
        ),
    }


def slowest(site: httpx.Client, addresses: list[httpx.URL]) -> tuple[float, httpx.URL]:
    """Each is asked for once, and some lists are followed. The slowest then get a median of three."""
    took = {}
    for number, first in enumerate(addresses):
        address = first
        for _ in range(1 + (_PAGES_FOLLOWED if number % 10 == 0 else 0)):
            took[address], answer = _timed(site, address)
            if (link := _NEXT.search(answer.text)) is None:
                break
            address = answer.url.join(html.unescape(link[1]))
    medians = {
        address: statistics.median([took[address], _timed(site, address)[0], _timed(site, address)[0]])
        for address in sorted(took, key=took.get)[-10:]
    }
    return max(medians.values()), max(medians, key=medians.get)


def _timed(site: httpx.Client, address: httpx.URL) -> tuple[float, httpx.Response]:
    began = time.perf_counter()
    answer = site.get(address, follow_redirects=True).raise_for_status()
    return time.perf_counter() - began, answer


def _each(name: str, *values: str) -> list[Query]:
    """Also without that filter."""
    return [{}, *({name: value} for value in values)]


def _combined(*choices: list[Query]) -> list[Query]:
    return [{name: value for part in parts for name, value in part.items()} for parts in product(*choices)]


def _at(path: str, queries: list[Query]) -> list[httpx.URL]:
    return [httpx.URL(path, params=query) for query in queries]
