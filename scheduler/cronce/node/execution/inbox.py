"""The node's end of a lane of output. See runners/outboxes.py."""

import time
from collections import deque
from collections.abc import Callable

from cronce.runners.outboxes import Piece

_TIME_TO_ANSWER = 2.0


class Inbox:
    def __init__(self, ask_for_more: Callable[[], None], arrived: Callable[[], None]) -> None:
        self._ask_for_more, self._arrived = ask_for_more, arrived
        self.pieces: deque[Piece] = deque()
        self._answer_by = 0.0

    def add(self, pieces: list[Piece]) -> None:
        self.pieces += pieces
        self._answer_by = 0.0
        if pieces:
            self._arrived()

    def done_with(self, count: int) -> None:
        """The first so many."""
        for _ in range(count):
            self.pieces.popleft()
        if not self.pieces:
            self._answer_by = time.monotonic() + _TIME_TO_ANSWER
            self._ask_for_more()

    def is_busy(self) -> bool:
        """Or the supervisor may have more."""
        return bool(self.pieces) or time.monotonic() < self._answer_by
