"""The steps that Hypothesis draws.

What is drawn never depends on what is stored: a number picks among the things that there are at the time.
So the same seed gives the same steps, whatever the tokens are.
"""

import sys
from enum import Enum, auto
from itertools import count, cycle, islice

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from cronce.model import lock_transitions
from cronce.model.lock_transitions import Pause, Resume
from cronce.model.run import Kind, RunState
from cronce.model.task import TasksOfJob
from cronce.model.task_transitions import Add, CancelWaiting, RequestCancel
from tests.store.simulation.network import Network
from tests.store.simulation.node import KEPT, Node, store
from tests.store.simulation.promises import Promises

_UPKEEP = ["recover", "audit", "write_off_strays", "publish", "announce", "copy_owed"]
_INTAKE = ["promote", "take_messages", "claim_slots", "claim_for_tasks", "move_waiting_runs"]
_MOST_ROUNDS_TO_SETTLE = 400


class Fate(Enum):
    """What becomes of an activity, after some of its writes."""

    FINISHES = auto()
    STALLS = auto()
    STALLS_BETWEEN_READS = auto()
    LOSES_A_REPLY = auto()
    TIMES_OUT = auto()
    """The write lands later."""
    CRASHES = auto()
    LOSES_THE_LEASE = auto()


picks = st.integers(0, 59)
fates = st.tuples(
    st.sampled_from([*Fate, Fate.FINISHES, Fate.STALLS]), st.sampled_from([0, 0, 0, 1, 1, 2, 3])
)
outcomes = st.sampled_from([RunState.SUCCEEDED, RunState.FAILED])


def _pick(things, number):
    things = list(things)
    return things[number % len(things)]


class Machine(RuleBasedStateMachine):
    def __init__(self, database, workload):
        super().__init__()
        database.reset()
        self._clock, self._workload, self._numbers = database.clock, workload, count()
        self._promises = Promises(database, workload.editions)
        self._network = Network(database, self._promises.observe)
        self._nodes = {}
        for name in "abc":
            self._boot(name, workload.editions[0])
        self._do(self._nodes["a"].create_locks())
        self._clock.advance(60)

    @rule(chore=picks, node=picks, fate=fates)
    def a_node_looks_for_work(self, chore, node, fate):
        self._meet(self._begin(_pick(self._nodes, node), _pick(self._workload.chores, chore)), fate)

    @rule(chore=picks, node=picks, fate=fates)
    def two_nodes_read_the_same_and_one_writes(self, chore, node, fate):
        self.a_node_looks_for_work(chore, node + 1, (Fate.STALLS, 0))
        self.a_node_looks_for_work(chore, node, fate)

    @rule(chore=picks, node=picks, command=picks, job=picks, detail=picks)
    def somebody_steps_in_between_a_read_and_its_write(self, chore, node, command, job, detail):
        self._clear_the_way()
        reader = self._begin(_pick(self._nodes, node), _pick(self._workload.chores, chore))
        self._network.advance(reader, 0)
        self.somebody_steps_in(command, job, detail)
        self._network.finish(reader)

    @rule(chore=picks, node=picks, edition=st.none() | picks, seconds=st.sampled_from([60, 150]))
    def a_node_acts_on_what_it_read_minutes_ago(self, chore, node, edition, seconds):
        self._clear_the_way(seconds)
        name, chore = _pick(self._nodes, node), _pick(self._workload.chores, chore)
        if edition is not None:
            self._do(self._nodes[name].load(_pick(self._workload.editions, edition)))
        reader = self._begin(name, chore if edition is None else "publish")
        self._network.advance(reader, 0)
        for _ in range(2):
            self._clock.advance(60)
            self._round(_pick(self._nodes, node + 1))
        self._clear_the_way(2)
        self._network.finish(reader)

    @rule(chore=st.sampled_from(_UPKEEP), node=picks, fate=fates)
    def a_node_does_upkeep(self, chore, node, fate):
        self._meet(self._begin(_pick(self._nodes, node), chore), fate)

    @rule(node=picks)
    def a_node_does_all_that_is_due(self, node):
        self._round(_pick(self._nodes, node))

    @rule(run=picks, outcome=outcomes, fate=fates)
    def a_run_ends(self, run, outcome, fate):
        if runs := [(node, run_id) for node in self._nodes.values() for run_id in node.running]:
            node, run_id = _pick(runs, run)
            self._meet(node.end_run(run_id, outcome), fate)

    @rule(which=picks, fate=fates)
    def something_that_stalled_goes_on(self, which, fate):
        if self._network.stalled:
            self._meet(_pick(self._network.stalled, which), fate)

    @rule(which=picks)
    def a_write_lands_late(self, which):
        if self._network.in_flight:
            self._network.land(which % len(self._network.in_flight))

    @rule(seconds=st.sampled_from([2, 60, 60, 150]))
    def time_passes(self, seconds):
        self._clock.advance(seconds)

    @rule(command=picks, job=picks, detail=picks)
    def somebody_steps_in(self, command, job, detail):
        self._do(
            getattr(self, _pick(self._workload.commands, command))(_pick(self._workload.keys, job), detail)
        )

    def teardown(self):
        try:
            if sys.exception() is None:
                self._settle()
                self._promises.check_at_rest()
        finally:
            note("\n".join(["The last writes:", *self._network.log]))
            for name in self._nodes:
                self._network.cut_short(name)

    # What people do.

    async def pause(self, job, _):
        await store.jobs.pause(Pause(job, "somebody"))

    async def resume(self, *_):
        await store.jobs.resume(Resume(None))

    async def edit(self, _, detail):
        node = _pick(self._nodes.values(), detail)
        await node.load(_pick(self._workload.editions, detail // len(self._nodes)))
        await node.publish()

    async def trigger(self, job, _):
        await self._add(job, Kind.TRIGGER)

    async def enqueue(self, job, _):
        await self._add(job, Kind.MESSAGE)

    async def enqueue_in_group(self, job, _):
        for place in await store.groups.places(job, "group", 2):
            await self._add(job, Kind.MESSAGE, place)

    async def cancel(self, job, detail):
        now, tasks = self._clock.date(), TasksOfJob(job)
        if detail % 2:
            await store.tasks.cancel_some(CancelWaiting(tasks, now, now + KEPT))
        await store.tasks.request_cancel(RequestCancel(tasks, "cancelled"))
        for lock in await store.locks.heads([job]):
            if move := lock_transitions.request_cancel(lock, "cancelled"):
                await store.locks.request_cancel(move)

    async def _add(self, job, kind, place=None):
        await store.tasks.add(
            [Add(f"{kind}-{next(self._numbers)}", job, kind, self._clock.date(), place=place)]
        )

    # What befalls the nodes.

    def _meet(self, activity, fate):
        network, (what, writes) = self._network, fate
        if what is Fate.STALLS_BETWEEN_READS:
            return network.step(activity)
        network.advance(activity, writes)
        match what:
            case Fate.FINISHES:
                network.finish(activity)
            case Fate.LOSES_A_REPLY:
                network.lose_reply(activity)
            case Fate.TIMES_OUT:
                network.delay(activity)
            case Fate.CRASHES:
                jobs = self._end_lease(activity.node).jobs
                network.cut_short(activity.node)
                self._boot(activity.node, jobs)
            case Fate.LOSES_THE_LEASE:
                self._do(self._end_lease(activity.node).join(f"lease-{next(self._numbers)}"))

    def _end_lease(self, name):
        """Its runs are killed first: by its supervisor, or at its deadline."""
        node = self._nodes[name]
        for run_id in list(node.running):
            node.end_run(run_id, RunState.LOST)
        self._do(node.leave())
        return node

    def _boot(self, name, jobs):
        self._nodes[name] = Node(name, jobs, self._clock, self._network, self._promises)
        self._do(self._nodes[name].join(f"lease-{next(self._numbers)}"))

    def _begin(self, name, chore):
        return self._network.begin(name, getattr(self._nodes[name], chore)())

    def _do(self, coroutine):
        self._network.finish(self._network.begin("-", coroutine))

    def _finish_runs(self, node):
        for run_id in list(node.running):
            self._network.finish(node.end_run(run_id, RunState.SUCCEEDED))

    def _clear_the_way(self, seconds=60):
        """So that there is likely to be something to claim."""
        for node in self._nodes.values():
            self._finish_runs(node)
        self._clock.advance(seconds)

    def _round(self, name):
        """One node is undisturbed, while all that has stalled stays so."""
        self._finish_runs(self._nodes[name])
        for chore in _UPKEEP + _INTAKE:
            self._network.finish(self._begin(name, chore))

    def _settle(self):
        """Whatever is still under way comes as late as can be, and then the faults are over."""
        network = self._network
        self._round("a")
        for name in islice(cycle(self._nodes), _MOST_ROUNDS_TO_SETTLE):
            while network.stalled:
                network.finish(network.stalled[0])
            while network.in_flight:
                network.land(0)
            if not self._promises.unsettled():
                return
            self._do(self.resume())
            self._clock.advance(1.5)
            self._round(name)
