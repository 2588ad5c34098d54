"""An attempt that holds a lock or a task, in the one form that running and completing it need."""

from dataclasses import dataclass
from datetime import datetime

from cronce.model.run import Ending, Kind, Outcome, Passed, Sequel
from cronce.model.spec import Spec


@dataclass(frozen=True, slots=True)
class Holder:
    lease: str
    node: str
    token: str
    """New for every claim, so that a claim whose reply was lost can be recognised."""


@dataclass(frozen=True, slots=True)
class Inputs:
    """What a task hands to its run."""

    payload: str | None = None
    """JSON text, like `parent` and `parents`."""
    parent: str | None = None
    """As release 1 reads it: without a result."""
    parents: str | None = None
    """By job. Only for a join, or a parent with a result."""
    origin: str | None = None
    """For a follower: the `Origin` of its pipeline, as text."""
    parent_run_id: str | None = None
    """The run that a follower follows, or that an item is part of."""
    pinned_to: str | None = None
    """The name of the node that is to run it, while that lives."""
    group: str | None = None
    first_key: str | None = None
    """A key that other tasks may have too: that of a schedule, or of the task that a retry repeats."""
    timezone: str | None = None
    """For a firing and all that follows from it: that of its schedule."""
    item_list: str | None = None
    """To fan out over: the list that `enqueue --each` stored."""
    for_each: bool | None = None
    """With `item_list`: the job had `for_each` then."""
    redo: str | None = None
    """To fan out over: the failed items of this run."""
    size: int | None = None
    """The number of items in `item_list` or `redo`."""
    total: int | None = None
    """With `redo`: the number of items that the run had at first."""
    requested_by: str | None = None
    """Who asked for it by hand. It goes to history, and the job is not told."""

    @property
    def brings_items(self) -> bool:
        return self.item_list is not None or self.redo is not None

    @property
    def suits_any_job(self) -> bool:
        """Its items were given to a job without `for_each`."""
        return self.item_list is not None and not self.for_each


NO_INPUTS = Inputs()


def is_firing(kind: Kind, inputs: Inputs) -> bool:
    """The task stands for a slot of an application's schedule."""
    return kind is Kind.MESSAGE and inputs.timezone is not None


@dataclass(frozen=True, slots=True)
class Item:
    """One of a fan-out's."""

    text: str
    """JSON."""
    position: int
    shards: int | None = None
    lease: str | None = None
    """With `each_node`: that of the one node which may run it."""


@dataclass(frozen=True, slots=True)
class Attempt:
    kind: Kind
    number: int = 1
    failures: int = 0
    """Of the attempts before this one, like `losses`."""
    losses: int = 0
    fans_out: bool = False
    task: str | None = None
    work: str | None = None
    """For a task's run under a lock: what its id starts with."""
    inputs: Inputs = NO_INPUTS
    item: Item | None = None
    key: str | None = None
    each_node: bool = False
    """It fans out over the nodes."""
    beside: bool = False
    """It has the lock only until it is a ready task, and then runs beside the job's other runs."""


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    job: str
    spec: Spec
    run_id: str
    slot: datetime
    attempt: Attempt
    fence: int
    claimed_at: datetime
    token: str
    lease: str | None
    """None while the lock is waiting, like `node`."""
    node: str | None
    on_lock: bool = True
    """False for a message, an item or a run beside others, which holds only its task."""
    ready_at: datetime | None = None
    """From when such a task could have started."""
    seated: bool = False
    """Its task has one of the seats of `max_parallel`."""
    cancel: str | None = None
    """The reason, once somebody has asked."""
    reserved: bool = False
    """It was claimed ahead of its slot, so a verdict says whether it starts."""
    cursor_moved_on: bool = False
    """Later slots have been passed over meanwhile."""
    owes: tuple[Passed, ...] = ()
    """The records of the slots that it passed over. Only the node that made it knows of them."""
    abridged: bool = False
    """It was read without its payload and its parent, which are in its task."""


@dataclass(frozen=True, slots=True)
class Ended:
    """An attempt with the outcome that a node offers for it. The first outcome to be stored stands."""

    claim: Claim
    outcome: Outcome
    announced: bool = False
    """A `running` record is likely to exist."""

    @property
    def is_handed_back(self) -> bool:
        return isinstance(self.outcome, Ending) and self.outcome.sequel is Sequel.HAND_BACK


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether the runs of a reservation start. The first to be stored stands."""

    start: bool
    but: frozenset[str] = frozenset()

    def starts(self, job: str) -> bool:
        return self.start and job not in self.but
