"""Commands for reviewing a change before it is deployed."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli import options, output
from cronce.cli.options import ConfigOption, JsonOption, UriOption
from cronce.config.files import require_config
from cronce.errors import CronceError, UsageError
from cronce.text import counted, redact

if TYPE_CHECKING:
    from cronce.config.changes import Changes
    from cronce.config.load import Draft
    from cronce.operations.review import Holdings

_PATIENCE = 2.0


def diff(
    against: Annotated[
        Path | None, typer.Option(metavar="OLD", help="Another file or folder. By default, the cluster.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Show what a change to the configuration would do."""
    from cronce.cli import changes as report
    from cronce.config.changes import against_draft

    new = _draft(require_config(config))
    if against is None:
        changes, held = _against_cluster(new, uri)
    elif not against.exists():
        raise UsageError(f"--against {against}: it does not exist; name the old file or folder")
    else:
        changes = against_draft(new, _draft(against), time.time())
        held = _holdings_if_reachable(changes, uri, new.config.path)
    if as_json:
        output.print_json(report.as_json(changes, held))
        for line in report.settings(changes):
            output.note(line)
    else:
        for line in report.as_text(changes, held, all_keys=against is not None):
            output.say(line)


def schema() -> None:
    """Print a JSON Schema of the YAML, for editors."""
    from cronce.config.schema import schema_text

    sys.stdout.write(schema_text())
    sys.stdout.flush()


def _draft(path: Path) -> "Draft":
    from cronce.config.load import load_draft
    from cronce.config.variables import Variables

    draft = load_draft(path, Variables(os.environ, may_be_unset=True))
    if draft.sources.unread:
        raise UsageError(f"{draft.sources.unread[0]}; set it, since its jobs cannot be compared otherwise")
    return draft


def _against_cluster(new: "Draft", uri: str | None) -> tuple["Changes", dict[str, "Holdings"]]:
    from cronce.config.changes import against_published
    from cronce.operations import review
    from cronce.operations.connection import find_uri

    try:
        uri = find_uri(uri, new.config.path)
    except UsageError as error:
        raise UsageError(f"{error}. To compare two configurations, give --against") from None
    old = options.on_cluster(uri, None, review.declared)
    if not old.jobs and not old.left_over:
        output.note("Note: this database has no jobs, so all are new. If it should have some, check the URI.")
    changes = against_published(new, old.jobs, time.time())
    names = [each.job for each in (*changes.removed, *(changes.added if old.left_over else ()))]
    return changes, options.on_cluster(
        uri, None, lambda store: review.holdings(store, names)
    ) if names else {}


def _holdings_if_reachable(changes: "Changes", uri: str | None, config: Path) -> dict[str, "Holdings"]:
    """Two configurations are an answer too, as in CI, where there may be no cluster."""
    if not (names := [each.job for each in changes.removed]):
        return {}
    from cronce.operations import review

    try:
        return options.on_cluster(uri, config, lambda store: review.holdings(store, names), _PATIENCE)
    except CronceError as error:
        what = f"{counted(len(names), 'removed job')} could not be checked for a pause, tasks and schedules"
        output.note(f"Note: {what}: {redact(str(error))}")
        return {}
