"""What a node does about the parts that ail: go on, take no work, or give up its lease."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from cronce.model.lease import Ailment, Lease, Members
from cronce.model.order import takes_its_turn

_LEAST_GRACE = 3.0
_LEASES_FOR_RUNS = 10


class Role(Enum):
    SIDE = auto()
    """Jobs run without it, or another node does its work."""
    VITAL = auto()
    """The node leaves its work to the others, if they are better off."""
    ESSENTIAL = auto()
    """Work that the node took would be lost or stay locked."""


class Holds(Enum):
    """What a part has that only it would give back."""

    NOTHING = auto()
    PERHAPS = auto()
    WORK = auto()


@dataclass(frozen=True, slots=True)
class Finding:
    part: str
    cause: str
    role: Role
    works_at_times: bool = False
    of_one_job: bool = False
    """Either of these suggests that the cause lies in the work, and not in the node."""

    @property
    def ailment(self) -> Ailment:
        return Ailment(self.part, self.cause, vital=self.role is not Role.SIDE)

    def stops_all_work(self, *, has_sound_peer: bool) -> bool:
        in_doubt = self.works_at_times or (self.of_one_job and not has_sound_peer)
        return self.role is Role.ESSENTIAL and not in_doubt


def sound_peers(members: Members, lease: str | None, now: datetime) -> list[Lease]:
    """It goes by their ailments and not by what they do about them, so that nodes cannot see-saw."""
    return [
        peer
        for peer in members.live
        if peer.id != lease and takes_its_turn(peer, now) and not any(a.vital for a in peer.report.ailments)
    ]


def is_covered(members: Members, ours: str | None, peers: Collection[Lease]) -> bool:
    """These peers can run every job that a node with this catalog can."""
    theirs = {peer.report.catalog for peer in peers}
    if ours in theirs:
        return True
    if not theirs or (catalog := members.catalogs.get(ours)) is None:
        return False
    others = [members.catalogs[name] for name in theirs]
    return all(any(other.can_run(job) for other in others) for job in catalog.knows - catalog.unable)


def is_unwell(
    findings: Collection[Finding], *, covered: bool, has_sound_peer: bool, asking: str | None = None
) -> bool:
    """Whether the node takes no work. What ails every node alike is no reason for all of them to stop.

    A part that is `asking` and ails itself goes on trying, since nothing else can show that it is well again.
    """
    if any(each.stops_all_work(has_sound_peer=has_sound_peer) for each in findings):
        return True
    vital = [each.part for each in findings if each.role is not Role.SIDE]
    return covered and bool(vital) and asking not in vital


def gives_up_lease(
    finding: Finding, holds: Holds, ailing_for: float, lease: float, *, running: bool, has_sound_peer: bool
) -> bool:
    """That frees what the part holds, and kills the node's runs."""
    if holds is Holds.NOTHING or ailing_for < max(lease / 2, _LEAST_GRACE):
        return False
    if not running:
        return True
    urgent = holds is Holds.WORK and not finding.works_at_times and not finding.of_one_job
    return has_sound_peer and (urgent or ailing_for >= _LEASES_FOR_RUNS * lease)
