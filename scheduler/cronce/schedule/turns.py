"""Whose turn it is. Only an economy: the claim decides, however many nodes try."""

from zlib import crc32

STEP = 0.25
_STEP_PER_JOB = 0.0003
_LAST_RANK = 3


def rank(job: str, version: int, position: int, nodes: int) -> int:
    """This node's place in the order for a job, from 0.

    Each claim raises the version, which moves the first node to the end of the order. The job's name
    sets where it starts, so that jobs due together spread out.
    """
    return (position - crc32(job.encode()) - version) % nodes


def wait(rank: int, due_together: int = 1) -> float:
    """How long to leave to the nodes ahead. They need longer for a burst."""
    return min(rank, _LAST_RANK) * (STEP + _STEP_PER_JOB * due_together)


def jitter(job: str, longest: float) -> float:
    """A job's delay. It is the same for every slot, so that runs stay evenly spaced."""
    return round(longest * crc32(b"jitter" + job.encode()) / 2**32, 3)


def quiet_time(due_together: int) -> float:
    """How long a burst has MongoDB to itself, before its history is written."""
    return min(0.05 + _STEP_PER_JOB / 2 * due_together, 2.0)
