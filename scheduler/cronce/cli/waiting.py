"""`--wait` and `--followers`: waiting for tasks, and saying how they ended."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import typer

from cronce import rows
from cronce.cli import displays, output, pipeline
from cronce.operations import pipelines
from cronce.operations.pipelines import Finished
from cronce.operations.polling import patiently
from cronce.operations.runs import run_id_of
from cronce.store.connection import StoreError
from cronce.store.database import Store

_MOST_TOLD = 20


async def wait_for_all(store: Store, ids: Sequence[str], *, followers: bool) -> list[Finished]:
    if not followers:
        return await displays.wait_for_runs(store, ids)
    ended = []
    for number, task_id in enumerate(ids, 1):
        label = f"{number}/{len(ids)}: " if len(ids) > 1 else ""
        ended.append(await patiently(partial(displays.wait_for_pipeline, store, task_id, label)))
    return ended


async def note_followers(store: Store, ended: Sequence[Finished], *, has_flag: bool = True) -> None:
    """So that a report on one step does not pass for one on its pipeline."""
    if not ended or ended[0].pipeline:
        return
    run = ended[0].full.run
    try:
        names = await pipelines.followers_of(store, run.job)
    except StoreError:  # The outcome is known, and matters more.
        return
    if names:
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
        how = "--followers waits for them" if has_flag else "`cronce pipeline RUN_ID` shows them"
        output.note(f"Note: the followers of {run.job} ({listed}) are not waited for; {how}.")


def as_row(ids: Sequence[str], ended: Sequence[Finished], *, followers: bool) -> dict[str, Any]:
    row = {"task_ids": ids, "runs": [rows.run_in_full(each.full) for each in ended]}
    views = [rows.pipeline(each.pipeline) for each in ended if each.pipeline]
    return row | ({"pipelines": views} if followers else {})


def print_outcomes(ended: Sequence[Finished]) -> None:
    if len(ended) != 1:
        for each in [each for each in ended if not each.succeeded][:_MOST_TOLD]:
            print_briefly(each)
        if ended:
            print_total(ended)
    elif view := ended[0].pipeline:
        pipeline.print_pipeline(view)
    else:
        output.write_output(ended[0].full.output)
        print_briefly(ended[0])


def print_briefly(ended: Finished) -> None:
    run, progress = ended.full.run, ended.full.progress
    name = run_id_of(run) or run.job
    if ended.pipeline:
        output.say(f"The pipeline of {name} {pipeline.verdict(ended.pipeline)}.")
        for command in pipeline.ways_on(ended.pipeline):
            output.say(f"  To carry on from there: {command}")
    else:
        items = f" ({output.progress_text(progress)})" if progress else ""
        reason = f": {run.reason}" if run.reason else ""
        output.say(f"{name} {run.state.replace('_', ' ')}{items}{reason}")


def print_total(ended: Sequence[Finished]) -> None:
    output.say(f"{sum(each.succeeded for each in ended):,} of {len(ended):,} succeeded.")


def exit_as(ended: Sequence[Finished]) -> None:
    if not all(each.succeeded for each in ended):
        raise typer.Exit(1)
