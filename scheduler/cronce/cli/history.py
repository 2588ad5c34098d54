"""Commands that show what has happened."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli.options import (
    ConfigOption,
    JsonOption,
    OptionalJob,
    UriOption,
    on_cluster,
    state_name,
)
from cronce.cli.output import Cell, brief, print_json, print_table, say, second, styled
from cronce.text import duration

if TYPE_CHECKING:
    from cronce.model.run import Run


def history(
    job: OptionalJob = None,
    limit: Annotated[int, typer.Option("--limit", "-n", help="How many runs.")] = 20,
    state: Annotated[list[str] | None, typer.Option(help="Only runs in this state. Can be repeated.")] = None,
    key: Annotated[str | None, typer.Option(help="Only the runs of this schedule or message.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Show runs, and skipped and missed slots, newest first."""
    from cronce import rows
    from cronce.operations.history import history as recent

    states = [state_name(typed) for typed in state or ()]
    found = on_cluster(uri, config, lambda store: recent(store, job, limit, states=states, key=key))
    if as_json:
        print_json([rows.run(run) for run in found])
    elif found:
        # The id of a slot's run names its job.
        with_job = job is None and not all(run.id.startswith(f"{run.job}@") for run in found)
        print_table(
            ("RUN", "JOB", "STATE", "NODE", "STARTED", "TOOK", "KEY", "ITEM", "REASON"),
            (_history_row(run, with_job) for run in found),
            spare=("STARTED", "ITEM", "TOOK", "NODE", "KEY"),
        )
    else:
        say("No runs yet." if key is None else "No runs with that key.")


def _history_row(run: "Run", with_job: bool) -> Sequence[Cell]:
    started, finished = run.started_at, run.finished_at
    took = duration((finished - started).total_seconds()) if started and finished else None
    state = styled(run.state, f"{run.state} ({run.count:,} slots)" if run.count > 1 else None)
    return (
        run.id,
        run.job if with_job else None,
        state,
        run.node,
        second(started),
        took,
        brief(run.key, 30),
        brief(run.item, 30),
        brief(run.reason, 100),
    )
