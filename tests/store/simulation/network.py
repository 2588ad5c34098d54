"""What lies between the nodes and the store. A node's coroutine stops at each call, until it is let on."""

from collections import deque
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass

from pymongo.errors import NetworkTimeout

_READS = {
    "jobs": {"read", "health", "followers_of"},
    "leases": {"all", "members"},
    "locks": {"heads", "objections", "owing", "waiting", "shared_locks_held"},
    "runs": {"last_attempt"},
    "tasks": {"jobs_with", "oldest", "candidates", "seats_taken"},
}
_READS_OF_HOLDERS = {"holders", "held_by", "needing_attention"}
_CALL_TAKES = 0.001


@dataclass
class Call:
    part: str
    method: str
    arguments: list
    options: dict

    def __await__(self):
        return (yield self)

    @property
    def writes(self):
        reads = self.method in _READS.get(self.part, ()) or self.method in _READS_OF_HOLDERS
        return not reads and all(self.arguments[:1])


@dataclass
class Sleep:
    until: float
    writes = True  # Like a write, it is a place at which others get their turn.

    def __await__(self):
        yield self


class RemoteStore:
    """Has the parts and the methods of a `Store`."""

    def __getattr__(self, part):
        return _RemotePart(part)


class _RemotePart:
    def __init__(self, name):
        self._name = name

    def __getattr__(self, method):
        def call(*arguments, **options):
            kept = [list(each) if isinstance(each, Iterator) else each for each in arguments]
            return Call(self._name, method, kept, options)

        return call


@dataclass(eq=False)
class Activity:
    node: str
    coroutine: Coroutine
    next: Call | Sleep | None = None


class Network:
    def __init__(self, database, observe):
        self._database, self._observe = database, observe
        self.stalled = []
        """The activities that have begun and not ended, oldest first."""
        self.in_flight = []
        """Writes that their nodes have given up on, and that are yet to land."""
        self.log = deque(maxlen=60)

    def begin(self, node, coroutine):
        self.stalled.append(activity := Activity(node, coroutine))
        self._resume(activity, coroutine.send, None)
        return activity

    def step(self, activity):
        if isinstance(activity.next, Sleep):
            self._database.clock.advance(activity.next.until - self._database.clock.now())
            self._resume(activity, activity.coroutine.send, None)
        elif activity.next:
            self._resume(activity, activity.coroutine.send, self._perform(activity.node, activity.next))

    def advance(self, activity, writes):
        """Lets so many writes through, and stops before the next."""
        while activity.next and (writes := writes - activity.next.writes) >= 0:
            self.step(activity)

    def finish(self, activity):
        while activity.next:
            self.step(activity)

    def lose_reply(self, activity):
        if isinstance(activity.next, Call):
            self._perform(activity.node, activity.next, "and the reply is lost")
            self._resume(activity, activity.coroutine.throw, NetworkTimeout("no reply"))

    def delay(self, activity):
        if isinstance(activity.next, Call):
            self._leave_in_flight(activity)
            self._resume(activity, activity.coroutine.throw, NetworkTimeout("no reply"))

    def cut_short(self, node):
        """The node has died. What it was about to write may still land."""
        for activity in [each for each in self.stalled if each.node == node]:
            self._leave_in_flight(activity)
            activity.coroutine.close()
            self._end(activity)

    def land(self, position):
        self._perform(*self.in_flight.pop(position), "late")

    def _leave_in_flight(self, activity):
        if isinstance(activity.next, Call) and activity.next.writes:
            self.in_flight.append((activity.node, activity.next))

    def _perform(self, node, call, remark=""):
        database = self._database
        database.clock.advance(_CALL_TAKES)
        method = getattr(getattr(database.store, call.part), call.method)
        result = database.run(method(*call.arguments, **call.options))
        if call.writes:
            what = f"{call.part}.{call.method} {remark}"
            self.log.append(f"{database.clock.date():%T.%f} {node}: {what} -> {result!r:.80}")
        self._observe(call)
        return result

    def _resume(self, activity, how, value):
        try:
            activity.next = how(value)
        except (StopIteration, NetworkTimeout):  # A chore that fails is left to its next round.
            self._end(activity)

    def _end(self, activity):
        activity.next = None
        self.stalled.remove(activity)
