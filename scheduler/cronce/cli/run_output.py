"""The command that prints a run's output."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli import output
from cronce.cli.options import ConfigOption, JsonOption, UriOption, on_cluster
from cronce.text import iso

if TYPE_CHECKING:
    from cronce.store.database import Store


def logs(
    target: Annotated[str, typer.Argument(metavar="JOB|RUN_ID", help="A run, or a job for its latest run.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Print a run's output."""
    on_cluster(uri, config, lambda store: (_print_json if as_json else _print)(store, target, follow))


async def _print(store: "Store", target: str, follow: bool) -> None:
    from cronce.model.run import RunState
    from cronce.operations import runs
    from cronce.operations.output import stream

    last = ""

    def write(text: str) -> None:
        nonlocal last
        output.write_output(last := text)

    run = await stream(store, await runs.latest(store, target), write, follow=follow)
    if sys.stdout.isatty() and last[-1:] not in ("", "\n"):
        print()
    ending = ": ".join(filter(None, (run.state.replace("_", " "), run.reason)))
    if not last:
        output.note(f"{run.id} has no output ({ending}).")
    elif run.state is not RunState.SUCCEEDED:
        output.note(f"{run.id} {'is still ' if run.state is RunState.RUNNING else ''}{ending}")


async def _print_json(store: "Store", target: str, follow: bool) -> None:
    """The output is written into its place as it is read."""
    import asyncio

    from cronce import rows
    from cronce.model.run import RunState
    from cronce.operations import runs
    from cronce.operations.output import stream

    record = await runs.latest(store, target)
    while follow and record.state is RunState.RUNNING:
        await asyncio.sleep(runs.POLL)
        record = await runs.latest(store, record.id)
    row = rows.run_in_full(await runs.in_full(store, record)) | {"output": ""}
    before, place, after = json.dumps(row, indent=2, default=iso).partition('\n  "output": "')
    sys.stdout.write(before + place)
    await stream(store, record, lambda text: sys.stdout.write(json.dumps(text)[1:-1]))
    print(after)
