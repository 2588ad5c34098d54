"""Commands that show the cluster."""

import sys
from collections.abc import Sequence
from contextlib import aclosing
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
from cronce.cli.output import Cell, brief, print_json, print_table, say, styled
from cronce.text import counted, relative

if TYPE_CHECKING:
    from rich.console import Console, Group

    from cronce.operations.nodes import LiveNode
    from cronce.operations.tasks import ListedTask
    from cronce.store.database import Store

_TASKS = ("TASK", "JOB", "KIND", "STATE", "DUE", "ATTEMPTS", "KEY", "GROUP", "INPUT", "REASON")
_LONGEST_KEY = 80


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until Ctrl-C.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Show what each job is doing, its last outcome, next slot and tasks. Those in trouble come first."""
    if watch:
        return on_cluster(uri, config, lambda store: _watch(store, as_json))
    on_cluster(uri, config, _print_status_as_json if as_json else _print_status)


async def _print_status_as_json(store: "Store") -> None:
    from cronce import rows
    from cronce.operations import jobs

    print_json([rows.job(job) for job in (await jobs.status(store)).jobs])


async def _print_status(store: "Store") -> None:
    """Putting 50,000 schedules into words takes a while, and the jobs that need attention come first."""
    from cronce.cli.status_table import HEADINGS, SPARE, remark, row
    from cronce.operations.outlook import in_pages

    table = output.LongTable(HEADINGS)
    async for page, totals in in_pages(store, output.MOST_RICH_ROWS):
        rows = [row(each, totals.now) for each in page]
        if totals.jobs > output.MOST_RICH_ROWS:
            table.print(rows)
        elif rows:
            print_table(HEADINGS, rows, SPARE)
    if words := remark(totals):
        # Not among the rows, which a script may be reading.
        output.note(words) if totals.jobs else say(words)


async def _watch(store: "Store", as_json: bool) -> None:
    import asyncio

    from rich.live import Live
    from rich.text import Text

    from cronce.store.connection import StoreError, explain

    screen = output.console()
    redraw = sys.stdout.isatty() and not as_json
    with Live(
        console=screen, auto_refresh=False, screen=redraw, redirect_stdout=False, redirect_stderr=False
    ) as live:
        while True:
            try:
                if redraw:
                    live.update(await _screenful(store, screen), refresh=True)
                else:
                    await (_print_status_as_json if as_json else _print_status)(store)
                    print(flush=True)
            except StoreError as error:
                if redraw:
                    live.update(Text(explain(error), "red"), refresh=True)
                else:
                    output.note(explain(error))
            await asyncio.sleep(1)


async def _screenful(store: "Store", screen: "Console") -> "Group":
    from rich.console import Group
    from rich.text import Text

    from cronce.cli.status_table import HEADINGS, SPARE, heading, row
    from cronce.operations.outlook import in_pages

    most = max(screen.height - 3, 5)
    async with aclosing(in_pages(store, most)) as pages:
        page, totals = await anext(pages)
    rows = [row(each, totals.now) for each in page[:most]]
    table = [output.table(HEADINGS, rows, SPARE, screen.width)] if rows else []
    return Group(Text(f"{heading(totals)}\n"), *table)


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
        f"{'?' if node.standing == 'silent' else node.running}/{report.max_running}",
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

    async def read(store: "Store") -> tuple[list["ListedTask"], datetime]:
        listed = await listing(store, job, state and state_name(state), limit, by_locks=not as_json)
        return listed, await store.now()

    listed, now = on_cluster(uri, config, read)
    if as_json:
        return print_json([rows.task(task) for task in listed])
    if not listed:
        return say("No such tasks.")
    spare = (*["JOB"] * (job is not None), "KIND", "GROUP", "INPUT", "ATTEMPTS")
    print_table(_TASKS, (_task_row(task, now) for task in listed), spare)
    if len(listed) == limit:
        output.note(f"That is the first {counted(limit, 'task')}; --limit shows more.")


def _task_row(listed: "ListedTask", now: datetime) -> Sequence[Cell]:
    from cronce import rows
    from cronce.model.task import TaskState

    task = rows.task(listed)
    due = relative(task["ready_at"], now) if task["state"] == "waiting" else None
    if listed.task.state in (TaskState.BLOCKED, TaskState.HELD) and task["ready_at"] <= now:
        due = "in its turn"
    reason = task["reason"]
    if listed.in_line_for:
        due, reason = "in its turn", f"in line for the shared lock {listed.in_line_for!r}"
    return (
        task["task_id"],
        task["job"],
        task["kind"],
        styled(task["state"]),
        due,
        str(task["attempt"]),
        brief(task["key"], _LONGEST_KEY),
        brief(task["group"], _LONGEST_KEY),
        brief(task["payload"] if task["item"] is None else task["item"], 40),
        brief(reason),
    )
