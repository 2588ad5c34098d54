"""Commands that show the cluster."""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli import output
from cronce.cli.options import (
    ConfigOption,
    JobArgument,
    JsonOption,
    OptionalJob,
    UriOption,
    on_cluster,
    state_name,
)
from cronce.cli.output import Cell, brief, print_json, print_table, say, second, styled
from cronce.text import counted, duration, relative

if TYPE_CHECKING:
    from cronce.operations.jobs import JobStatus, StatusPage
    from cronce.operations.nodes import LiveNode
    from cronce.store.database import Store

_STATUS = ("JOB", "STATUS", "NODE", "LAST RUN", "NEXT SLOT", "SCHEDULE")
_SPARE_IN_STATUS = ("SCHEDULE", "NODE")
_NO_JOBS = "No jobs yet. They appear when a node joins this database."


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until Ctrl-C.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Show each job's lock, last outcome and next slot. Failing, late and running jobs come first."""
    from cronce.operations import jobs

    if watch:
        return on_cluster(uri, config, lambda store: _watch(store, as_json))
    if as_json:
        return _print_status(on_cluster(uri, config, jobs.status), as_json)
    on_cluster(uri, config, _print_in_pages)


async def _print_in_pages(store: "Store") -> None:
    """Putting 50,000 schedules into words takes a while, and the jobs that need attention come first."""
    from cronce.operations import jobs

    table = output.LongTable(_STATUS)
    async for page in jobs.status_in_pages(store, output.MOST_RICH_ROWS):
        if sum(page.counts.values()) <= output.MOST_RICH_ROWS:
            _print_status(page, as_json=False)
        else:
            table.print([_status_row(job, page.now) for job in page.jobs])


def _print_status(page: "StatusPage", as_json: bool) -> None:
    from cronce import rows

    if as_json:
        print_json([rows.job(job) for job in page.jobs])
    elif page.jobs:
        print_table(_STATUS, [_status_row(job, page.now) for job in page.jobs], _SPARE_IN_STATUS)
    else:
        say(_NO_JOBS)


async def _watch(store: "Store", as_json: bool) -> None:
    import asyncio

    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    from cronce.operations import jobs
    from cronce.store.connection import StoreError, explain

    screen = output.console()
    redraw = sys.stdout.isatty() and not as_json
    with Live(
        console=screen, auto_refresh=False, screen=redraw, redirect_stdout=False, redirect_stderr=False
    ) as live:
        while True:
            try:
                page = await jobs.status(store, limit=max(screen.height - 3, 5) if redraw else None)
            except StoreError as error:
                if redraw:
                    live.update(Text(explain(error), "red"), refresh=True)
                else:
                    output.note(explain(error))
            else:
                if redraw:
                    counts = ", ".join(f"{count:,} {name}" for name, count in page.counts.items() if count)
                    rows = [_status_row(job, page.now) for job in page.jobs]
                    heading = Text(f"{second(page.now)}  {counts or _NO_JOBS}\n")
                    table = output.table(_STATUS, rows, _SPARE_IN_STATUS, screen.width)
                    live.update(Group(heading, table), refresh=True)
                else:
                    _print_status(page, as_json)
                    print(flush=True)
            await asyncio.sleep(1)


def _status_row(job: "JobStatus", now: datetime) -> Sequence[Cell]:
    from cronce.model.condition import Condition
    from cronce.model.lock import Status, WaitsFor

    lock = job.lock
    state = lock.status.value
    if job.progress:
        state = f"running {output.progress_text(job.progress)}"
    elif lock.waits_for:
        state = {WaitsFor.RETRY: "waiting to retry", WaitsFor.TURN: "waiting in line"}.get(
            lock.waits_for, state
        )
    elif lock.status is Status.RUNNING and lock.locked_at:
        state += f" {duration(max((now - lock.locked_at).total_seconds() // 1, 1))}"
    elif job.overlapping:
        state = f"{job.overlapping:,} running"
    is_notable = job.condition in (Condition.FAILING, Condition.LATE, Condition.DISABLED)
    words: list[str] = [job.condition] if is_notable else []
    words += ["paused"] if lock.paused else []
    words += [state] if lock.status is not Status.IDLE or job.overlapping or not words else []
    node = lock.owner or (lock.last_owner and (lock.last_owner, "dim"))
    next_slot = relative(job.next_slot, now) if job.next_slot else None
    usual = Status.RUNNING if job.overlapping else Status.IDLE
    condition = styled(usual if job.condition is Condition.OK else job.condition, ", ".join(words))
    return lock.job, condition, node, styled(lock.last_state), next_slot, job.schedule


def why(
    job: JobArgument, as_json: JsonOption = False, config: ConfigOption = None, uri: UriOption = None
) -> None:
    """Say why a job is or is not running."""
    from cronce.operations.why import why as explain

    answer = on_cluster(uri, config, lambda store: explain(store, job))
    print_json({"job": job, "why": answer}) if as_json else say(answer)


def nodes(as_json: JsonOption = False, config: ConfigOption = None, uri: UriOption = None) -> None:
    """Show the live nodes, with their tags, clocks and configurations."""
    from cronce import rows
    from cronce.operations.nodes import describe_ailments
    from cronce.operations.nodes import nodes as live_nodes

    found = on_cluster(uri, config, live_nodes)
    if as_json:
        return print_json([rows.node(node) for node in found])
    if not found:
        return say("No node is alive.")
    versions = {node.lease.identity.version for node in found}
    print_table(
        ("NODE", "STATE", "RUNNING", "JOBS", "TAGS", "CLOCK", "CONFIG", "HOST", "PID", "VERSION"),
        map(_node_row, found),
        # During an upgrade, the versions are what one has come to see.
        spare=("PID", *["VERSION"] * (len(versions) == 1), "HOST", "JOBS"),
    )
    for node in found:
        if error := node.lease.report.config_error:
            say(f"\n{node.lease.name} keeps its last good configuration, because {error}")
        if sentence := describe_ailments(node.lease):
            say(f"\n{sentence}")


def _node_row(node: "LiveNode") -> Sequence[Cell]:
    identity, report = node.lease.identity, node.lease.report
    config: Cell = node.config
    if report.config_error or node.config_drift:
        config = (f"{config} ({'reload failed' if report.config_error else 'differs'})", "yellow")
    return (
        identity.name,
        styled(node.standing),
        f"{report.running}/{report.max_running}",
        str(report.jobs),
        ",".join(identity.tags),
        (f"{report.clock_offset:+.3f}s", "yellow" if abs(report.clock_offset) >= 1 else ""),
        config,
        identity.host,
        str(identity.pid),
        identity.version,
    )


def tasks(
    job: OptionalJob = None,
    state: Annotated[str | None, typer.Option(help="Only set_aside, running or waiting ones.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", help="How many tasks.")] = 50,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """List tasks that are set aside, running or waiting."""
    from cronce import rows
    from cronce.operations.tasks import listing

    listed = on_cluster(uri, config, lambda store: listing(store, job, state and state_name(state), limit))
    found = [rows.task(task) for task in listed]
    if as_json:
        return print_json(found)
    if not found:
        return say("No such tasks.")
    lines = [
        (
            task["task_id"],
            task["job"],
            task["kind"],
            styled(task["state"]),
            str(task["attempt"]),
            brief(task["key"], 30),
            task["group"],
            brief(task["payload"] if task["item"] is None else task["item"], 40),
            brief(task["reason"]),
        )
        for task in found
    ]
    print_table(
        ("TASK", "JOB", "KIND", "STATE", "ATTEMPTS", "KEY", "GROUP", "INPUT", "REASON"),
        lines,
        spare=("KIND", "GROUP", "INPUT", "KEY"),
    )
    if len(found) == limit:
        output.note(f"That is the first {counted(limit, 'task')}; --limit shows more.")
