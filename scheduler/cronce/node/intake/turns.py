"""Taking turns with the other nodes. It is only an economy: the claim decides, however many try."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cronce.model.lease import Members, Tenure
from cronce.model.lock import LockHead
from cronce.model.order import Order
from cronce.node.capacity import Capacity
from cronce.node.events import Event, Events
from cronce.node.routines import Routine
from cronce.node.session.clock import Clock
from cronce.schedule import turns

_WITHOUT_DOORBELL = 0.6


class Turns:
    def __init__(
        self,
        name: str,
        clock: Clock,
        members: Callable[[], Members],
        tenure: Callable[[], Tenure],
        step: Callable[[], float],
        hears_doorbell: Callable[[], bool],
        behind: Callable[[], bool],
    ) -> None:
        self._name, self._clock, self._members, self._tenure = name, clock, members, tenure
        self.step, self._hears_doorbell, self._behind = step, hears_doorbell, behind

    def order(self) -> Order:
        return Order(self._members(), self._tenure().lease, self._clock.date(), behind=self._behind())

    def patience(self) -> float:
        """How long the node whose turn it is may need to hear of a task and claim it."""
        return max(self.step(), 0 if self._hears_doorbell() else _WITHOUT_DOORBELL)

    def wait_for(self, lock: LockHead, pinned_to: str | None, *, first: bool = False) -> float | None:
        """How long to leave a lock to the others, from first sight. None if it is another node's alone.

        A node that is the `first` to know of the work need not wait for the others to hear of it.
        """
        if pinned_to and any(lease.name == pinned_to for lease in self._members().able(lock.definition)):
            return 0 if pinned_to == self._name else None
        if first and not self._behind():
            return 0
        return turns.wait(self.order().rank(lock), step=self.patience())


class Contender:
    """One routine's waiting for its turn and for a place, at locks where there is no slot to count from."""

    def __init__(self, turns: Turns, capacity: Capacity, clock: Clock, routine: Routine, events: Events):
        self._turns, self._capacity, self._clock = turns, capacity, clock
        self._routine, self._events = routine, events
        self._earlier: dict[tuple[str, str | None], float] = {}
        self._sighted: dict[tuple[str, str | None], float] = {}
        self._starved = self._starving = False
        events.on(Event.ROOM_LEFT, do=self._room_left)

    def is_starved(self) -> bool:
        """Something was ours to start, but there was no room."""
        return self._starved

    @contextmanager
    def round(self) -> Iterator[None]:
        self._earlier, self._sighted, self._starving = self._sighted, {}, False
        try:
            yield
        except Exception:
            self._sighted = self._earlier | self._sighted  # A failure does not restart the wait for a turn.
            raise
        finally:
            # Cleared only now, or a busy queue would take each free place before we got to it.
            # After a failure too, or the queues would wait for as long as we fail.
            if self._starved and not self._starving:
                self._starved = False
                self._events.tell(Event.ROOM_LEFT)

    def may_start(self, lock: LockHead, pinned_to: str | None, *, first: bool = False) -> bool:
        if (wait := self._turns.wait_for(lock, pinned_to, first=first)) is None:
            return False
        key, now = (lock.job, lock.token), self._clock.now()
        self._sighted[key] = self._earlier.get(key, now)
        if (left := self._sighted[key] + wait - now) > 0:
            self._routine.again(left)
            return False
        if not self._capacity.room:
            self._starved = self._starving = True
        return self._capacity.room > 0

    def _room_left(self) -> None:
        if self._starved:
            self._routine.again()
