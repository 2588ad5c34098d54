"""What really ran, as the jobs themselves wrote it down, independently of Cronce's history.

Each entry is one append. Its fields are split by control characters, which JSON never holds, so that a
shell can write one without quoting. Times are true even on a node with a wrong clock.
"""

import asyncio
import json
import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import cronce
from tests.support.waiting import wait_for

_FIELD, _ENTRY = "\x1f", "\x1e\n"
_FACTS = (
    *("JOB", "SLOT", "NODE", "ATTEMPT", "FENCE", "RUN_ID", "SHARD"),
    *("PAYLOAD", "ITEM", "PARENT", "PARENTS"),
)


@dataclass(frozen=True, slots=True)
class Entry:
    event: str
    """`start`, `beat` or `end`."""
    time: float
    pid: int
    job: str
    slot: datetime
    node: str
    attempt: int
    fence: int
    run_id: str
    shard: int | None
    payload: Any
    item: Any
    parent: dict[str, Any] | None
    parents: dict[str, dict[str, Any]] | None = None
    """By job."""
    ended: float | None = None
    """Only in `Ledger.spans`, like `last_alive`. None if the run was killed or goes on."""
    last_alive: float | None = None

    @property
    def lateness(self) -> float:
        return self.time - self.slot.timestamp()


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        path.chmod(0o666)  # For jobs with `user`.
        self._entries: list[Entry] = []
        self._read_up_to = 0
        self._boot_time = time.time() - time.monotonic()

    def shell(self, event: str) -> str:
        """A shell command that writes one entry."""
        layout = r"\037".join(["%s"] * (len(_FACTS) + 3)) + r"\036\n"
        facts = " ".join(f'"$CRONCE_{name}"' for name in _FACTS)
        now = '"$(LD_PRELOAD= date +%s.%N)"'
        return f"printf '{layout}' {event} {now} $$ {facts} >> {shlex.quote(str(self.path))}"

    def command(self, body: str = ":", *, beat: float | None = None) -> str:
        """A `command` that records its start, runs `body`, records its end and exits as `body` did."""
        beating = f"(while sleep {beat}; do {self.shell('beat')}; done) & beating=$!; " if beat else ""
        quiet = "kill $beating; " if beat else ""
        return f"{self.shell('start')}; {beating}({body}\n); code=$?; {quiet}{self.shell('end')}; exit $code"

    def held(self, gate: Path | None = None, then: str = ":") -> str:
        """A `command` that shows it is alive until the file `gate` exists, or for ever."""
        opened = f"[ -e {shlex.quote(str(gate))} ]" if gate else "false"
        beating = f"until {opened}; do sleep 0.2; {self.shell('beat')}; done"
        return self.command(f"{beating}; {then}")

    def call(self, **behaviour: Any) -> dict[str, Any]:
        """The `call` and `args` keys of a `def` job. `_script` has the behaviours."""
        return {"call": f"{__name__}:record", "args": {"ledger": str(self.path), **behaviour}}

    def async_call(self, **behaviour: Any) -> dict[str, Any]:
        return self.call(**behaviour) | {"call": f"{__name__}:record_async"}

    def entries(self, job: str | None = None, **wanted: Any) -> list[Entry]:
        with self.path.open("rb") as file:
            file.seek(self._read_up_to)
            *whole, _unfinished = file.read().split(_ENTRY.encode())
        self._read_up_to += sum(len(line) + len(_ENTRY) for line in whole)
        self._entries += [self._parse(line.decode()) for line in whole]
        wanted |= {"job": job} if job else {}
        return [each for each in self._entries if all(getattr(each, k) == v for k, v in wanted.items())]

    def forget(self, job: str) -> None:
        """Leave out what a job has written so far."""
        self._entries = [each for each in self.entries() if each.job != job]

    def starts(self, job: str | None = None, **wanted: Any) -> list[Entry]:
        return self.entries(job, event="start", **wanted)

    def ends(self, job: str | None = None, **wanted: Any) -> list[Entry]:
        return self.entries(job, event="end", **wanted)

    def spans(self, job: str | None = None, **wanted: Any) -> list[Entry]:
        """The starts, each with `ended` and `last_alive` filled in."""
        entries = self.entries(job, **wanted)
        latest = {(each.run_id, each.node, each.pid): each.time for each in entries}
        ends = {(each.run_id, each.node, each.pid): each.time for each in entries if each.event == "end"}
        starts = [((each.run_id, each.node, each.pid), each) for each in entries if each.event == "start"]
        return [replace(start, ended=ends.get(key), last_alive=latest[key]) for key, start in starts]

    def wait_for_starts(self, job: str, count: int = 1, timeout: float = 60, **wanted: Any) -> list[Entry]:
        """The first `count` starts, once there are as many."""
        what = f"{count} starts of {job} {wanted or ''}"
        wait_for(lambda: len(self.starts(job, **wanted)) >= count, timeout, what=what)
        return self.starts(job, **wanted)[:count]

    def wait_for_more(self, job: str, count: int = 1, timeout: float = 60, **wanted: Any) -> list[Entry]:
        """The next `count` starts from now."""
        before = len(self.starts(job, **wanted))
        return self.wait_for_starts(job, before + count, timeout, **wanted)[before:]

    def doubles(self, job: str | None = None) -> list[tuple[str, datetime, int]]:
        """For scheduled jobs: each (job, slot, attempt) that started more than once."""
        counts = Counter((start.job, start.slot, start.attempt) for start in self.starts(job))
        return [key for key, count in counts.items() if count > 1]

    def overlaps(self, job: str | None = None) -> list[tuple[Entry, Entry]]:
        """Pairs of one job's runs in which the second started while the first still lived."""
        found, longest = [], {}
        for span in sorted(self.spans(job), key=lambda span: span.time):
            earlier = longest.get(span.job)
            if earlier and span.time < earlier.last_alive:
                found.append((earlier, span))
            if not earlier or span.last_alive > earlier.last_alive:
                longest[span.job] = span
        return found

    def _parse(self, line: str) -> Entry:
        event, when, pid, job, slot, node, attempt, fence, run_id, shard, *values = line.split(_FIELD)
        return Entry(
            event,
            self._boot_time + float(when[1:]) if when.startswith("+") else float(when),
            int(pid),
            job,
            datetime.fromisoformat(slot),
            node,
            int(attempt),
            int(fence or 0),
            run_id,
            int(shard) if shard else None,
            *map(_json_or_text, values),
        )


def _json_or_text(text: str) -> Any:
    """A shell is given an item that is a string without its quotes."""
    with suppress(ValueError):
        return json.loads(text)
    return text or None


def write(ledger: str, event: str, ctx: Any) -> None:
    """For a test's own job functions."""
    parent = ctx.parent and _as_dict(ctx.parent)
    # Release 1 has no `parents`.
    parents = {job: _as_dict(each) for job, each in getattr(ctx, "parents", {}).items()} or None
    fields = [
        # The monotonic clock is never faked, and all processes share it.
        *(event, f"+{time.monotonic():.6f}", os.getpid(), ctx.job, ctx.slot.isoformat(), ctx.node),
        *(ctx.attempt, ctx.fence, ctx.run_id, "" if ctx.shard is None else ctx.shard),
        *map(json.dumps, (ctx.payload, ctx.item, parent, parents)),
    ]
    with open(ledger, "ab", buffering=0) as file:
        file.write((_FIELD.join(map(str, fields)) + _ENTRY).encode())


def _as_dict(parent: Any) -> dict[str, Any]:
    return {name: parent[name] for name in parent.__dataclass_fields__}


def result_of(run: Any) -> dict[str, Any]:
    """What a job with `returns` returns, from its context or its entry. No two attempts return the same."""
    return {"by": run.run_id, "on": run.node, "fence": run.fence}


def record(ctx: Any, ledger: str, returns: bool = False, **behaviour: Any) -> Any:
    for pause in _script(ctx, ledger, **behaviour):
        time.sleep(pause)
    return result_of(ctx) if returns else None


async def record_async(ctx: Any, ledger: str, returns: bool = False, **behaviour: Any) -> Any:
    for pause in _script(ctx, ledger, **behaviour):
        await asyncio.sleep(pause)
    return result_of(ctx) if returns else None


def _script(
    ctx: Any,
    ledger: str,
    seconds: float = 0,
    until: str | None = None,
    beat: float | None = None,
    fail: bool = False,
    fail_attempts: int = 0,
    fail_every: int = 1,
    end_on: float | None = None,
    retry_after: float | None = None,
) -> Iterator[float]:
    """Last `seconds`, and until the file `until` exists. Then fail always, or in the first attempts.

    It fails only at slots that are a multiple of `fail_every` seconds. With `end_on` it goes on until a
    multiple of so many seconds, so that runs on different nodes end in the same instant. With `retry_after`
    it fails by asking for a retry, which spares its worker.
    """
    write(ledger, "start", ctx)
    end = time.monotonic() + seconds
    if end_on:
        end += -end % end_on
    while (left := end - time.monotonic()) > 0 or (until and not os.path.exists(until)):
        yield min(left, beat or left) if left > 0 else beat or 0.05
        if beat:
            write(ledger, "beat", ctx)
    write(ledger, "end", ctx)
    if (fail or ctx.attempt <= fail_attempts) and int(ctx.slot.timestamp()) % fail_every == 0:
        raise RuntimeError("failing as asked") if retry_after is None else cronce.Retry(after=retry_after)
