"""Commands that ask the cluster for work."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cronce.cli import options, output
from cronce.cli.options import (
    ConfigOption,
    JobArgument,
    JsonOption,
    PayloadOption,
    UriOption,
    WaitOption,
    on_cluster,
)
from cronce.errors import UsageError
from cronce.jsonl import parse_json, parse_lines
from cronce.payloads import MAX_ITEM, MAX_ITEMS, MAX_MESSAGES, MAX_PAYLOAD
from cronce.text import counted, printable

if TYPE_CHECKING:
    from cronce.operations.runs import RunInFull
    from cronce.store.database import Store


def trigger(
    job: JobArgument,
    payload: PayloadOption = None,
    wait: WaitOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Run a job once on the cluster, as soon as its lock is free."""
    from cronce.operations import submit

    value = None if payload is None else parse_json(payload, "--payload")
    task_id = on_cluster(uri, config, lambda store: submit.trigger(store, job, value))
    _report(f"Triggered {job} as task {task_id}.", [task_id], wait, as_json, config, uri)


def enqueue(
    job: JobArgument,
    payload: PayloadOption = None,
    file: Annotated[
        str | None, typer.Option(metavar="JSONL", help="A message for each line; - for standard input.")
    ] = None,
    each: Annotated[
        str | None, typer.Option(metavar="JSONL", help="One run, fanned out over the lines.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Messages of a group run one at a time, in order.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="Ignore this request if the job has seen the key.")] = None,
    delay: Annotated[str | None, typer.Option(metavar="DURATION", help="Start no sooner than this.")] = None,
    wait: WaitOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Queue messages for a job, or one run over a list."""
    from cronce.operations import submit

    value = None if payload is None else parse_json(payload, "--payload")
    if each is not None:
        if (file, group, delay) != (None, None, None):
            raise UsageError(
                "--each makes one run, which takes the job's lock; leave out --file, --group and --delay"
            )
        items = _read_lines(each, MAX_ITEM, MAX_ITEMS)
        accepted = on_cluster(
            uri, config, lambda s: submit.enqueue_each(s, job, items, payload=value, key=key)
        )
        message = f"Queued one run of {job} over {counted(len(items), 'item')}, as task {accepted.ids[0]}."
    else:
        payloads, keys = [value], None if key is None else [key]
        if file is not None:
            if payload is not None:
                raise UsageError("give either --payload or --file")
            payloads = _read_lines(file, MAX_PAYLOAD, MAX_MESSAGES)
            # A key for each line, so that the same command again finishes what an interrupted one began.
            keys = None if key is None else [f"{key}#{number}" for number in range(1, len(payloads) + 1)]
        seconds = options.seconds(delay, "--delay") if delay is not None else 0
        accepted = on_cluster(
            uri,
            config,
            lambda store: submit.enqueue(store, job, payloads, group=group, keys=keys, delay=seconds),
        )
        message = f"Queued {counted(len(payloads) - accepted.ignored, 'message')} for {job}"
        message += f", as task {accepted.ids[0]}." if len(payloads) == 1 else "."
    if accepted.ignored == len(accepted.ids) > 0:
        message = f"Queued nothing: {job} has already seen the key {key!r}."
    elif accepted.ignored:
        message += f" The key had been seen with {accepted.ignored:,} more."
    _report(message, accepted.ids, wait, as_json, config, uri)


def backfill(
    job: JobArgument,
    start: Annotated[
        str, typer.Option("--from", metavar="TIME", help="The first slot's time or before; UTC by default.")
    ],
    end: Annotated[str, typer.Option("--to", metavar="TIME", help="The last slot's time or after, or now.")],
    wait: WaitOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Run a job's past slots, one at a time and oldest first."""
    from cronce.operations import submit

    first, last = options.moment(start, "--from"), options.moment(end, "--to")
    ids = on_cluster(uri, config, lambda store: submit.backfill(store, job, first, last))
    _report(f"Queued {counted(len(ids), 'slot')} of {job}.", ids, wait, as_json, config, uri)


def retry(
    target: Annotated[
        str, typer.Argument(metavar="RUN_ID", help="A run or a task; with --set-aside, a job.")
    ],
    set_aside: Annotated[bool, typer.Option("--set-aside", help="All the job's set-aside messages.")] = False,
    wait: WaitOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Run something again. Of a fan-out, only the failed items are redone."""
    from cronce.operations.retry import retry as retry_one
    from cronce.operations.retry import retry_set_aside

    if set_aside:
        ids = on_cluster(uri, config, lambda store: retry_set_aside(store, target))
    else:
        ids = [on_cluster(uri, config, lambda store: retry_one(store, target))]
    what = counted(len(ids), "message") + f" of {target}" if set_aside else target
    _report(f"Queued {what} again.", ids, wait, as_json, config, uri)


def _read_lines(file: str, limit: int, most: int) -> list[Any]:
    name = "standard input" if file == "-" else file
    with options.opened(file) as stream:
        values = [value for _, value in parse_lines(stream, name, limit, most)]
    if not values:
        output.note(f"Note: {name} is empty.")
    return values


def _report(
    message: str, ids: list[str], wait: bool, as_json: bool, config: Path | None, uri: str | None
) -> None:
    if not wait:
        return output.print_json({"task_ids": ids}) if as_json else output.say(message)
    from cronce import rows
    from cronce.model.run import RunState
    from cronce.operations.runs import run_id_of

    output.note(message)
    runs = on_cluster(uri, config, lambda store: _wait(store, ids))
    failed = [full for full in runs if full.run.state is not RunState.SUCCEEDED]
    if as_json:
        output.print_json({"task_ids": ids, "runs": [rows.run_in_full(full) for full in runs]})
    else:
        if len(runs) == 1:
            output.write_output(runs[0].output)
        for full in runs if len(runs) == 1 else failed[:20]:
            run, items = full.run, f" ({output.progress_text(full.progress)})" if full.progress else ""
            reason = f": {run.reason}" if run.reason else ""
            output.say(f"{run_id_of(run) or run.job} {run.state.replace('_', ' ')}{items}{reason}")
        if len(runs) > 1:
            output.say(f"{len(runs) - len(failed):,} of {len(runs):,} succeeded.")
    if failed:
        raise typer.Exit(1)


async def _wait(store: "Store", ids: Sequence[str]) -> list["RunInFull"]:
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from cronce.operations import tasks, why

    screen = output.console(stderr=True)
    columns = (
        SpinnerColumn(),
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
    )
    runs: list[RunInFull] = []
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        line = bar.add_task("waiting to start", total=None)

        def show(full: "RunInFull | None") -> None:
            if len(ids) > 1:
                bar.update(line, total=len(ids), completed=len(runs), description=f"{len(runs)}/{len(ids)}")
            elif full and (items := full.progress):
                bar.update(
                    line, total=items.total, completed=items.done, description=output.progress_text(items)
                )
            elif full:
                run = full.run
                bar.update(line, description=printable(f"attempt {run.attempt} on {run.node}: {run.state}"))

        if (
            ids
            and (task := await store.tasks.get(ids[0]))
            and (obstacles := await why.obstacles(store, task.job))
        ):
            output.note(obstacles)
        for task_id in ids:
            runs.append(await tasks.wait(store, task_id, watch=show if screen.is_terminal else None))
    return runs
