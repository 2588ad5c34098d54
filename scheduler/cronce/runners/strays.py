"""In the node: the sessions that its supervisor has opened, so that they can be ended should that die."""

import os
import secrets
import signal
import time
from contextlib import suppress

from cronce.runners import census
from cronce.runners.system import GIVE_UP_AFTER, LAUNCH_VARIABLE, signal_group

_POLL = 0.02


class Strays:
    def __init__(self) -> None:
        self.mark = secrets.token_hex(8)
        """The supervisor's `LAUNCH_VARIABLE`. Each session that it opens has `mark.number`."""
        self._opened_by: dict[int, float] = {}
        self._latest = 0

    def opened(self, session: int, number: int, since_boot: float) -> None:
        self._opened_by[session], self._latest = since_boot, number

    def closed(self, session: int) -> None:
        del self._opened_by[session]

    def end_all(self) -> None:
        """Once the supervisor is dead. Blocks until they are too."""
        sessions = {session for session in self._opened_by if not self._is_another_s(session)}
        give_up, quiet = time.monotonic() + GIVE_UP_AFTER, 0
        # One look can miss a process in the middle of a fork or an exec.
        while quiet < 2 and time.monotonic() < give_up:
            sessions |= self._unreported()
            members = census.members(sessions)
            for group in {member.group for member in members}:
                signal_group(group, signal.SIGKILL)
            living = any((status := census.status(member.pid)) and status.alive for member in members)
            quiet = 0 if living else quiet + 1
            time.sleep(_POLL)

    def _is_another_s(self, session: int) -> bool:
        """A node that was frozen may hear of the death so late that the id is in use again."""
        leader = census.status(session)
        return leader is not None and leader.born > self._opened_by[session] + 1

    def _unreported(self) -> set[int]:
        """The sessions that the supervisor died too soon to tell of."""
        found = set()
        for pid in census.pids():
            mark, _, number = (census.variable(pid, LAUNCH_VARIABLE) or "").partition(".")
            if mark == self.mark and (not number.isdecimal() or int(number) > self._latest):
                with suppress(OSError):
                    found.add(os.getsid(pid))
        return found
