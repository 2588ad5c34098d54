"""`python -m tests.chaos.mutant SAFEGUARD start …` is a node with that safeguard taken out."""

import sys

from cronce.cli.main import main
from cronce.runners.link import SupervisorLink
from cronce.store import locks
from tests.support import points


def without_cursor() -> None:
    """A claim no longer checks that the lock is where it was when it was read."""
    assert locks.slot_is_open
    locks.slot_is_open = lambda step, locks: {}


def without_deadline() -> None:
    set_deadline = SupervisorLink.set_deadline

    def an_hour_later(link, lease, deadline, **options):
        set_deadline(link, lease, deadline + 3600 if lease else deadline, **options)

    SupervisorLink.set_deadline = an_hour_later


if __name__ == "__main__":
    {"cursor": without_cursor, "deadline": without_deadline}[sys.argv.pop(1)]()
    with points.marked():
        main()
