"""When a node's definition of a job replaces the one in its lock."""

from cronce.model.lease import Members
from cronce.model.lock import Lock


def is_unseen(definition: str, lock: Lock) -> bool:
    """One that the cluster meets for the first time wins at once."""
    return definition not in lock.seen


def takes_over(definition: str, lock: Lock, members: Members) -> bool:
    """It has been seen before, and no node that takes work has one that was first seen later."""
    return definition != lock.definition and members.winner(lock.seen) == definition


def is_rollback(definition: str, lock: Lock) -> bool:
    return lock.definition in lock.seen[lock.seen.index(definition) :]
