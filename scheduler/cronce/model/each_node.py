"""`each_node`: a fan-out whose items are the nodes. Each is tied to a lease, as names can repeat."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from cronce.model.claim import Item
from cronce.model.lease import Lease, Members
from cronce.model.task import Task

# A node that is unwell, or is yet to load an edit, may well be back in a moment.
_PATIENCE = timedelta(seconds=60)


def node_items(able: Sequence[Lease]) -> list[Item]:
    return [Item(_text(lease), position, lease=lease.id) for position, lease in enumerate(able)]


def for_a_retry(failed: Sequence[Item], able: Sequence[Lease]) -> list[Item]:
    """A node that has restarted since has another lease, and is known by its name."""
    tied, live = {item.lease for item in failed}, {lease.id for lease in able}
    free, items = [lease for lease in able if lease.id not in tied], []
    for item in failed:
        heir = next((lease for lease in free if _text(lease) == item.text), None)
        if heir and item.lease not in live:
            free.remove(heir)
            item = replace(item, lease=heir.id)
        items.append(item)
    return items


def why_stranded(task: Task, definition: str, members: Members, now: datetime) -> str | None:
    """Why an item that waits will never be run by its node."""
    if task.item is None or task.item.lease is None:
        return None
    name, lease = json.loads(task.item.text), members.get(task.item.lease)
    if lease is None:
        return f"{name} died, left or lost its lease before it started"
    if lease.is_leaving:
        return f"{name} was drained or stopped before it started"
    if now - task.ready_at > _PATIENCE and lease not in members.able(definition):
        return f"{name} is unwell, or no longer has this job as it is"
    return None


def _text(lease: Lease) -> str:
    return json.dumps(lease.name, ensure_ascii=False)
