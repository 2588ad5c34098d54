"""Commands that hold work back or stop it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cronce.cli.actor import me
from cronce.cli.options import ConfigOption, JobArgument, UriOption, on_cluster
from cronce.cli.output import say
from cronce.errors import UsageError
from cronce.text import counted

if TYPE_CHECKING:
    from cronce.operations.control import Forgotten

OneJob = Annotated[str | None, typer.Argument(metavar="[JOB]", help="The job's name.")]
AllOption = Annotated[bool, typer.Option("--all", help="Every job.")]


def pause(
    job: OneJob = None, every: AllOption = False, config: ConfigOption = None, uri: UriOption = None
) -> None:
    """Skip a job's slots and hold its tasks, until it is resumed. A run in progress goes on."""
    _set_paused(job, every, True, config, uri)


def resume(
    job: OneJob = None, every: AllOption = False, config: ConfigOption = None, uri: UriOption = None
) -> None:
    """End a pause."""
    _set_paused(job, every, False, config, uri)


def _set_paused(job: str | None, every: bool, paused: bool, config: Path | None, uri: str | None) -> None:
    from cronce.operations.control import set_paused

    if (job is None) != every:
        raise UsageError("name one job, or pass --all")
    changed = on_cluster(uri, config, lambda store: set_paused(store, job, paused, me()))
    if job and not changed:
        say(f"{job} was {'already' if paused else 'not'} paused.")
    else:
        say(f"{'Paused' if paused else 'Resumed'} {job or counted(changed, 'job')}.")


def cancel(
    target: Annotated[str, typer.Argument(metavar="JOB|RUN_ID", help="A job, a run or a task.")],
    queued: Annotated[
        bool, typer.Option("--queued", help="Also drop the job's waiting and set-aside tasks.")
    ] = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Stop what is running, with no further attempt."""
    from cronce.operations import control

    count = on_cluster(uri, config, lambda store: control.cancel(store, target, me(), queued=queued))
    say(
        f"Cancelled {counted(count, 'run')} of {target}."
        if count
        else f"Nothing to cancel: {target} is not running."
    )


def drain(
    node: Annotated[str, typer.Argument(metavar="NODE", help="The node's name.")],
    wait: Annotated[bool, typer.Option("--wait", help="Return when its last run has ended.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Let it take work again.")] = False,
    config: ConfigOption = None,
    uri: UriOption = None,
) -> None:
    """Let a node finish its runs and start no more."""
    from cronce.operations import nodes

    on_cluster(uri, config, lambda store: nodes.drain(store, node, me(), undo=undo, wait=wait))
    say(f"{node} {'takes work again' if undo else 'is empty' if wait else 'is draining'}.")


def forget(job: JobArgument, config: ConfigOption = None, uri: UriOption = None) -> None:
    """Remove the lock, tasks and schedules of a job that no node declares."""
    from cronce.operations import control

    removed = on_cluster(uri, config, lambda store: control.forget(store, job, me()))
    say(f"Forgot {job}{_also(removed)}. Its history stays until it expires.")


def _also(removed: "Forgotten") -> str:
    counts = {
        "schedule": removed.schedules,
        "waiting task": removed.waiting,
        "running task": removed.running,
        "set-aside task": removed.set_aside,
        "finished task": removed.done,
    }
    things = [counted(count, noun) for noun, count in counts.items() if count] + [
        "its pause"
    ] * removed.paused
    if not things:
        return ", which had no pause, tasks or schedules"
    return f", and removed {' and '.join(filter(None, (', '.join(things[:-1]), things[-1])))}"
