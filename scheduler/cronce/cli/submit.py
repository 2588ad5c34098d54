"""Commands that ask the cluster for work."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cronce.cli import options, output
from cronce.cli.actor import me
from cronce.cli.options import (
    ConfigOption,
    FollowersOption,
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
from cronce.text import counted

if TYPE_CHECKING:
    from cronce.operations.pipelines import Finished
    from cronce.store.database import Store


def trigger(
    job: JobArgument,
    payload: PayloadOption = None,
    wait: WaitOption = False,
    followers: FollowersOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Run a job once on the cluster, as soon as its lock is free."""
    from cronce.operations import pipelines, submit

    async def ask(store: "Store") -> str:
        beside = await pipelines.roots_beside(store, job) if followers else []
        task_id = await submit.trigger(store, job, value, me())
        if beside:
            output.note(
                f"Note: a trigger does not run {', '.join(beside)}, so steps that need those are skipped; "
                "`cronce backfill --followers` runs them all for one slot."
            )
        return task_id

    value = None if payload is None else parse_json(payload, "--payload")
    task_id = on_cluster(uri, config, ask)
    report(f"Triggered {job} as task {task_id}.", [task_id], wait, as_json, config, uri, followers=followers)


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
    priority: Annotated[int, typer.Option(metavar="N", help="From -100 to 100; higher goes first.")] = 0,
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
        if priority:
            raise UsageError("--priority orders messages, and --each makes one run; leave it out")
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
            lambda store: submit.enqueue(
                store, job, payloads, group=group, keys=keys, delay=seconds, priority=priority
            ),
        )
        message = f"Queued {counted(len(payloads) - accepted.ignored, 'message')} for {job}"
        message += f", as task {accepted.ids[0]}." if len(payloads) == 1 else "."
    if accepted.ignored == len(accepted.ids) > 0:
        message = f"Queued nothing: {job} has already seen the key {key!r}."
        message += " A known key is ignored; to have a message that you can move, use `cronce schedule --at`."
    elif accepted.ignored:
        message += f" The key had been seen with {accepted.ignored:,} more."
    if accepted.ignored and as_json and not wait:
        output.note(message)
    report(message, accepted.ids, wait, as_json, config, uri, followers=None)


def retry(
    target: Annotated[
        str, typer.Argument(metavar="RUN_ID", help="A run or a task; with --set-aside, a job.")
    ],
    set_aside: Annotated[bool, typer.Option("--set-aside", help="All the job's set-aside messages.")] = False,
    wait: WaitOption = False,
    followers: FollowersOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Run something again. Of a fan-out, only the failed items are redone."""
    from cronce.operations.retry import retry as retry_one
    from cronce.operations.retry import retry_set_aside

    if set_aside:
        ids = on_cluster(uri, config, lambda store: retry_set_aside(store, target, me()))
    else:
        ids = [on_cluster(uri, config, lambda store: retry_one(store, target, me()))]
    what = counted(len(ids), "message") + f" of {target}" if set_aside else target
    report(f"Queued {what} again.", ids, wait, as_json, config, uri, followers=followers)


def _read_lines(file: str, limit: int, most: int) -> list[Any]:
    return [value for _, value in read_numbered(file, limit, most, "queued")]


def read_numbered(file: str, limit: int, most: int, undone: str) -> list[tuple[int, Any]]:
    with options.opened(file) as stream:
        values = parse_lines(stream, options.name_of(file), limit, most, undone)
    if not values:
        output.note(f"Note: {options.name_of(file)} is empty.")
    return values


def report(
    message: str,
    ids: list[str],
    wait: bool,
    as_json: bool,
    config: Path | None,
    uri: str | None,
    *,
    followers: bool | None = False,
) -> None:
    """`followers` is None for a command that lacks that flag."""
    if not wait and not followers:
        return output.print_json({"task_ids": ids}) if as_json else output.say(message)
    from cronce.cli import waiting

    async def wait_and_tell(store: "Store") -> list["Finished"]:
        ended = await waiting.wait_for_all(store, ids, followers=bool(followers))
        if as_json:
            output.print_json(waiting.as_row(ids, ended, followers=bool(followers)))
        else:
            waiting.print_outcomes(ended)
        await waiting.note_followers(store, ended, has_flag=followers is not None)
        return ended

    output.note(message)
    waiting.exit_as(on_cluster(uri, config, wait_and_tell))
