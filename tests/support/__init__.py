"""Real servers, real nodes and faults for the tests. Jobs import `ledger`, so this file stays light."""

from tests.support.waiting import wait_for

__all__ = ["wait_for"]
