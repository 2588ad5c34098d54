"""What `cronce diff` prints."""

import shlex
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from cronce.config.changes import Added, Changes, KeyChange, Removed
from cronce.text import counted, iso

if TYPE_CHECKING:
    from cronce.operations.review import Holdings

Held = Mapping[str, "Holdings"]
"""By job. One is absent if no cluster was asked."""


def as_json(changes: Changes, held: Held) -> dict[str, list[dict[str, Any]]]:
    def holdings(job: str) -> dict[str, Any]:
        return {key: getattr(held.get(job), key, None) for key in ("paused", "tasks", "schedules")}

    return {
        "added": [each._asdict() | {"warnings": _of_added(each, held)} for each in changes.added],
        "removed": [
            each._asdict() | holdings(each.job) | {"warnings": _of_removed(each, held)}
            for each in changes.removed
        ],
        "changed": [
            {
                "job": each.job,
                "keys": [key._asdict() for key in each.keys],
                "next_slot": each.move._asdict() if each.move else None,
            }
            for each in changes.changed
        ],
    }


def as_text(changes: Changes, held: Held, *, all_keys: bool) -> Iterator[str]:
    for added in changes.added:
        yield f"+ {added.job}" + (f" (renamed from {added.renamed_from})" if added.renamed_from else "")
        if added.next_slot:
            yield f"    next slot: {iso(added.next_slot)}"
        yield from (f"    warning: {warning}" for warning in _of_added(added, held))
    for removed in changes.removed:
        yield f"- {removed.job}" + (f" (renamed to {removed.renamed_to})" if removed.renamed_to else "")
        yield from (f"    warning: {warning}" for warning in _of_removed(removed, held))
    for changed in changes.changed:
        yield f"~ {changed.job}"
        yield from (f"    {_key(each)}" for each in changed.keys)
        if not changed.keys:
            yield "    in keys that MongoDB does not hold, such as `command` or `env`, or that use variables"
        if changed.move:
            yield f"    next slot: {_slot(changed.move.old)} -> {_slot(changed.move.new)}"
    yield from settings(changes)
    counts = {"added": len(changes.added), "removed": len(changes.removed), "changed": len(changes.changed)}
    if any(counts.values()):
        yield "Jobs: " + ", ".join(f"{count:,} {how}" for how, count in counts.items()) + "."
    else:
        yield "No job changes."
    if changes.changed and not all_keys:
        yield "MongoDB holds only some of a job's keys. With --against, all that differ are named."


def settings(changes: Changes) -> Iterator[str]:
    return (f"setting {_key(each)}" for each in changes.settings)


def _key(change: KeyChange) -> str:
    if change.old is None and change.new is None:
        return f"{change.key}: {change.how}"
    old, new = ("(not set)" if text is None else text or '""' for text in (change.old, change.new))
    return f"{change.key}: {old} -> {new}".replace("\n", "\\n")


def _slot(slot: datetime | None) -> str:
    return iso(slot) if slot else "none"


def _of_added(job: Added, held: Held) -> list[str]:
    """It may have been there before."""
    if not (has := held.get(job.job)):
        return []
    found = [f"it is still paused; `cronce resume {shlex.quote(job.job)}` ends that"] if has.paused else []
    left = [
        counted(count, noun) for count, noun in ((has.tasks, "task"), (has.schedules, "schedule")) if count
    ]
    return found + ([f"it takes up {' and '.join(left)} from before it was removed"] if left else [])


def _of_removed(job: Removed, held: Held) -> list[str]:
    if not (has := held.get(job.job)):
        return []
    heir = repr(job.renamed_to) if job.renamed_to else "a job that takes its place"
    found = []
    if has.paused:
        found.append(f"it is paused, and {heir} will not be; to hold that too, give it `enabled: false`")
    name = shlex.quote(job.job)
    drop = f"`cronce cancel {name} --queued`"
    if queued := has.tasks - has.set_aside:
        fix = (
            f"resume it and let them end first, or drop them with {drop}"
            if has.paused
            else "let them end first"
        )
        found.append(f"it has {counted(queued, 'task')}, which no node will run; {fix}")
    if has.set_aside:
        what = f"it has {counted(has.set_aside, 'task')} set aside, which no node will run"
        retry = f"first retry its messages with `cronce retry {name} --set-aside`"
        found.append(f"{what}; {retry}, or drop all its tasks with {drop}")
    if has.schedules:
        what = f"it has {counted(has.schedules, 'schedule')} from applications, which will not fire"
        found.append(f"{what}; add them again for {heir}")
    return found
