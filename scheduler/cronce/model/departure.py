"""Which lost runs went with a node's last departure. History names their node, and not its lease."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cronce.model.lease import Lease

_CUT_OFF = "its node could not renew its lease"
WITH_ITS_NODE = re.compile(
    f" died or lost its lease$|^{_CUT_OFF}|^its node (died|was shut down|was sick, and gave up its lease)"
)
"""The reasons that every release gives. A run is also lost with a supervisor, or before it starts."""


@dataclass(frozen=True, slots=True)
class Departure:
    name: str
    last_seen: datetime
    lost: int
    """How many runs were lost with it, with those that recovery is yet to write off."""
    lost_since: datetime | None
    """When the first of those was claimed."""


class Loss(NamedTuple):
    """Runs of one node that were lost together."""

    node: str
    size: int
    first_claimed_at: datetime
    last_claimed_at: datetime
    written_off_at: datetime | None
    """None until they are."""
    reason: str = ""


def departures(last_leases: Mapping[str, Lease], losses: Iterable[Loss]) -> list[Departure]:
    """Latest first. No loss is from before its node's last lease, where that is known."""
    by_node: dict[str, list[Loss]] = defaultdict(list)
    for loss in losses:
        by_node[loss.node].append(loss)
    found = [_witnessed(lease, by_node.pop(name, [])) for name, lease in last_leases.items()]
    found += [_inferred(name, its) for name, its in by_node.items()]
    return sorted(found, key=lambda each: each.last_seen, reverse=True)


def _witnessed(lease: Lease, losses: Sequence[Loss]) -> Departure:
    def came_back(loss: Loss) -> bool:
        """Runs are killed before the lease ends, so it can outlast them."""
        return loss.reason.startswith(_CUT_OFF) and _ended_before(loss, lease.renewed_at)

    return _departure(lease.name, lease.renewed_at, [loss for loss in losses if not came_back(loss)])


def _inferred(name: str, losses: Sequence[Loss]) -> Departure:
    """A node that claimed a run after others had been written off had not left with those."""
    latest = max(losses, key=lambda loss: loss.last_claimed_at)
    last = [loss for loss in losses if loss is latest or not _ended_before(loss, latest.last_claimed_at)]
    ends = [loss.written_off_at for loss in last if loss.written_off_at]
    return _departure(name, min(ends, default=latest.last_claimed_at), last)


def _ended_before(loss: Loss, moment: datetime) -> bool:
    return loss.written_off_at is not None and loss.written_off_at < moment


def _departure(name: str, last_seen: datetime, losses: Sequence[Loss]) -> Departure:
    first = min((loss.first_claimed_at for loss in losses), default=None)
    return Departure(name, last_seen, sum(loss.size for loss in losses), first)
