"""What the parts of a node tell each other. A part says what has happened, and not who is to act on it.

The end of a run has details, so it is not among these: see `Completer.listen`.
"""

from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto


class Event(Enum):
    # The session.
    JOINED = auto()
    RECONNECTED = auto()
    REPORT_CHANGED = auto()
    """There is something new for the lease to say."""
    STANDING_PUBLISHED = auto()
    """The lease now says something that bears on the others' turns and definitions."""
    CATALOG_PUBLISHED = auto()
    MEMBERS_CHANGED = auto()
    WELL_AGAIN = auto()
    """No ailment keeps the node from work any longer."""
    RELOADED = auto()
    DEFINITIONS_ADOPTED = auto()
    ORPHAN_DEFINITION_SEEN = auto()
    """No live node has a lock's definition: its author came and went unseen, or wrote late."""

    # Work.
    TIMER_SET = auto()
    LINE_FORMED = auto()
    """More slots are due than the timer's path can start."""
    LINE_ENDED = auto()
    PLACE_FREED = auto()
    ROOM_LEFT = auto()
    """Those with the first call on free places have had their chance."""
    CLAIM_UNANSWERED = auto()
    RESERVATION_ABANDONED = auto()
    SLOTS_REOPENED = auto()
    LINED_UP = auto()
    LOCK_LEFT_BEHIND = auto()
    """A run has become a task, so the next slot of its job need not wait."""
    CANCEL_REQUESTED = auto()
    FAN_OUT_SEEN = auto()
    TASKS_MADE_READY = auto()
    WORK_UNBLOCKED = auto()
    """Something that waits for a lock, or behind its group, may be able to go on."""
    TASKS_PENDING = auto()
    """Tasks wait for their own jobs' locks, and nothing else has been unblocked."""
    SCHEDULES_MOVED = auto()
    """Applications' schedules have new slots, or wait to be looked at again."""
    STARTS_GIVEN_BACK = auto()
    """A `rate_limit` has room that this node did not use."""
    ALERT_RAISED = auto()

    # The doorbell, whichever node or client rang it. To hear of work from anywhere, listen to these.
    HEARD_OF_READY_TASKS = auto()
    HEARD_OF_UNBLOCKED_WORK = auto()
    HEARD_OF_PENDING_TASKS = auto()
    HEARD_OF_SCHEDULES = auto()
    HEARD_OF_CLUSTER_CHANGE = auto()


class Events:
    def __init__(self, on_error: Callable[[Exception], None] | None = None) -> None:
        """With `on_error`, a listener's error reaches neither the teller nor the other listeners."""
        self._on_error = on_error
        self._listeners: dict[Event, list[Callable[[], object]]] = defaultdict(list)

    def on(self, *events: Event, do: Callable[[], object]) -> None:
        """`do` runs inside `tell`, so it must not block."""
        for event in events:
            self._listeners[event].append(do)

    def tell(self, event: Event) -> None:
        for listener in self._listeners[event]:
            try:
                listener()
            except Exception as error:
                if self._on_error is None:
                    raise
                self._on_error(error)
