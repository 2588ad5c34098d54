"""Log lines on their way out. A thread of its own writes them, so that nobody waits for their reader."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakSet

T = TypeVar("T")

_STALLED_AFTER = 5.0
_ROOM, _ROOM_WHEN_STALLED = 8 << 20, 32 << 10
_NOTICE_SIZE = 500
_LONGEST_FLUSH = 30.0


_open: "WeakSet[Spool[Any]]" = WeakSet()
"""Like the log itself, they belong to the process."""


def is_backed_up() -> bool:
    """Lines that can wait elsewhere had better."""
    return any(spool.is_backed_up() for spool in list(_open))


class _Entry(NamedTuple, Generic[T]):
    line: T
    size: int
    tells_of: int = 0
    """How many dropped lines, if it is the notice about them."""


class Spool(Generic[T]):
    """Keeps the order. What it has no room for, or cannot write, it drops and counts."""

    def __init__(
        self,
        write: Callable[[list[T]], object],
        notice: Callable[[int], T],
        *,
        at_once: int = 0,
        stalled_after: float = _STALLED_AFTER,
    ) -> None:
        """`write` gets one line, or as many as fit `at_once`. `notice` makes the line that tells of a gap."""
        self._write, self._notice, self._at_once, self._stalled_after = write, notice, at_once, stalled_after
        self._changed = threading.Condition()
        self._waiting: deque[_Entry[T]] = deque()
        self._size = self._dropped = self._untold = 0
        self._writing_since: float | None = None
        self._closed = False
        _open.add(self)
        threading.Thread(target=self._serve, name="cronce-log", daemon=True).start()

    def dropped(self) -> int:
        return self._dropped

    def is_backed_up(self) -> bool:
        return self._size > _ROOM // 64

    def put(self, line: T, size: int) -> None:
        with self._changed:
            room = _ROOM_WHEN_STALLED if self._patience() <= 0 else _ROOM
            # A gap ends only once there is plenty of room, or every other line would be a notice.
            if self._size >= (room // 2 if self._untold else room):
                self._dropped += 1
                self._untold += 1
            else:
                self._tell_of_gap()
                self._waiting.append(_Entry(line, size))
                self._size += size
                self._changed.notify_all()

    def close(self) -> None:
        """Waits for the last lines, but only while they are being read."""
        _open.discard(self)
        give_up_at = time.monotonic() + _LONGEST_FLUSH
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            while self._waiting or self._writing_since is not None:
                if (left := min(self._patience(), give_up_at - time.monotonic())) <= 0:
                    return
                self._changed.wait(left)

    def _patience(self) -> float:
        """The seconds until the reader counts as stalled."""
        waited = 0 if self._writing_since is None else time.monotonic() - self._writing_since
        return self._stalled_after - waited

    def _tell_of_gap(self) -> None:
        if untold := self._untold:
            self._untold = 0
            self._waiting.append(_Entry(self._notice(untold), _NOTICE_SIZE, untold))
            self._size += _NOTICE_SIZE

    def _serve(self) -> None:
        while some := self._take():
            lost = []
            try:
                self._write([each.line for each in some])
            except Exception:  # There is nowhere left to report it.
                lost = some
            with self._changed:
                self._writing_since = None
                self._dropped += sum(not each.tells_of for each in lost)
                self._untold += sum(each.tells_of or 1 for each in lost)
                if not lost and not self._waiting:
                    self._tell_of_gap()
                self._changed.notify_all()

    def _take(self) -> list[_Entry[T]]:
        """Nothing once it is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            some: list[_Entry[T]] = []
            size = 0
            while self._waiting and (not some or size + self._waiting[0].size <= self._at_once):
                some.append(self._waiting.popleft())
                size += some[-1].size
            self._size -= size
            self._writing_since = time.monotonic() if some else None
            return some
