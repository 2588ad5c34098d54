"""The command that prints a run's output."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli import output
from cronce.cli.options import ConfigOption, JsonOption, UriOption, on_cluster
from cronce.cli.output import print_json

if TYPE_CHECKING:
    pass


def logs(
    target: Annotated[str, typer.Argument(metavar="JOB|RUN_ID", help="A run, or a job for its latest run.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Print a run's output."""
    from cronce import rows
    from cronce.model.run import RunState
    from cronce.operations import runs

    if follow:
        write = (lambda _: None) if as_json else output.write_output
        target = on_cluster(uri, config, lambda store: runs.follow(store, target, write)).id
    full = on_cluster(uri, config, lambda store: runs.logs(store, target))
    if as_json:
        return print_json(rows.run_in_full(full))
    if not follow:
        output.write_output(full.output)
    if sys.stdout.isatty() and full.output[-1:] not in ("", "\n"):
        print()
    run = full.run
    ending = ": ".join(filter(None, (run.state.replace("_", " "), run.reason)))
    if not full.output:
        output.note(f"{run.id} has no output ({ending}).")
    elif run.state is not RunState.SUCCEEDED:
        output.note(f"{run.id} {'is still ' if run.state is RunState.RUNNING else ''}{ending}")
