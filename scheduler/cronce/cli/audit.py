"""The command that lists who changed what."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli.options import ConfigOption, JsonOption, OptionalJob, UriOption, on_cluster
from cronce.cli.output import Cell, brief, note, print_json, print_table, say, second

if TYPE_CHECKING:
    from cronce.model.trail import Detail, Entry


def audit(
    job: OptionalJob = None,
    limit: Annotated[int, typer.Option("--limit", "-n", help="How many entries.")] = 50,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Show who changed what, newest first."""
    from cronce import rows
    from cronce.operations.trail import entries

    found = on_cluster(uri, config, lambda store: entries(store, job, limit))
    if as_json:
        return print_json([rows.entry(entry) for entry in found])
    if not found:
        return say("No changes yet.")
    headings = ("AT", "WHO", "VIA", "ADDRESS", "ACTION", "JOB", "DETAILS")
    print_table(headings, map(_row, found), spare=("ADDRESS", "VIA"))
    if not all(entry.confirmed for entry in found):
        note("A change marked ? is under way, or was cut short: all, some or none of it was made.")
    if len(found) == limit:
        note("--limit shows more.")


def _row(entry: "Entry") -> list[Cell]:
    action: Cell = entry.action if entry.confirmed else (f"{entry.action}?", "yellow")
    job = "(all)" if entry.is_for_all_jobs else entry.job
    details = " ".join(
        f"{name}={_shown(value)}" for name, value in entry.details.items() if value is not None
    )
    return [second(entry.at), entry.by.who, entry.by.via, entry.by.address, action, job, details]


def _shown(value: "Detail") -> str | None:
    """Quoted where a user's text could pass for another detail."""
    if isinstance(value, list):
        return brief(",".join(str(_shown(each)) for each in value), 80)
    is_plain = isinstance(value, str) and value.isprintable() and not set(value) & set(' ",=')
    return brief(value if is_plain else json.dumps(value, ensure_ascii=False), 80)
