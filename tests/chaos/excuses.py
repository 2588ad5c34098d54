"""When work may wait. The times are those of "On a bad night" in docs/guarantees.md."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from operator import and_
from statistics import fmean

from tests.chaos.evidence import Ailment, Conditions, Evidence, Harm, Hold
from tests.chaos.periods import Period, Periods

_AFTER_A_LEASE = 2
_AFTER_A_DEATH = 3
_LONGEST_BACK_OFF = 10
_LONGEST_TURN = 2
_TO_RELOAD = 3
# The storm writes four times a second.
_OUTAGE = 1.5
# A node is starved if it spends half of so many seconds waiting for a CPU.
_STARVED_OVER = 3
# Between one run and the next lie a dozen requests, most of them far heavier than the storm's own write.
_PROMPT_WRITE = 0.06
_AROUND = 8


def for_everything(conditions: Conditions) -> dict[str, Periods]:
    unwell = (Periods(_unwell(conditions, a) for a in _ailments(conditions, n)) for n in conditions.nodes)
    return {
        "no primary, or just after": Periods(_outages(conditions)),
        "no well node": reduce(and_, unwell),
        "a node waited for a CPU": Periods(_starvation(conditions)),
    }


def slowness(conditions: Conditions, time: float) -> float:
    """By what factor MongoDB was slower than it should be, at about this time. At least 1."""
    writes = conditions.writes
    first, last = (bisect_left(writes, time + n, key=lambda write: write.sent) for n in (-_AROUND, _AROUND))
    took = [min(write.acknowledged - write.sent, _OUTAGE) for write in writes[first:last]]
    return max(1, fmean(took or [0]) / _PROMPT_WRITE)


class Excuses:
    def __init__(self, evidence: Evidence) -> None:
        conditions = self._conditions = evidence.conditions
        self._jobs = evidence.jobs
        unwatched = Periods([(-math.inf, evidence.began), (evidence.ended, math.inf)])
        self._general = reduce(Periods.__or__, for_everything(conditions).values(), unwatched)
        self._holding = {
            node: Periods(_may_hold(conditions, each) for each in _ailments(conditions, node))
            for node in conditions.nodes
        }
        self._unwell = {
            node: Periods(_unwell(conditions, each) for each in _ailments(conditions, node))
            for node in conditions.nodes
        }
        # A node that lives and takes no work keeps the items that no other may run.
        self._keeping = {
            node: self._holding[node]
            | Periods(_unwell(conditions, a) for a in _ailments(conditions, node) if a.harm is Harm.UNFIT)
            for node in conditions.nodes
        }
        self._held: dict[tuple, list[Period]] = defaultdict(list)
        for hold in (*conditions.holds, *_cut_short(evidence)):
            self._held[self._lock(hold.job)] += self.of_work_kept_for(hold.node, hold.job).within(
                hold.began, hold.ended
            )
        self._rollouts = [(edit.jobs, _rollout(conditions, edit.time)) for edit in conditions.edits]

    def of(self, job: str) -> Periods:
        return self._general | Periods([*self._held[self._lock(job)], *self._rollouts_of(job)])

    def of_work_kept_for(self, node: str, job: str) -> Periods:
        return (self._keeping if self._jobs[job].get("each_node") else self._holding)[node]

    def of_node(self, node: str, job: str) -> Periods:
        """When it need not take the job's work, whatever the other nodes do."""
        return self._general | self._unwell[node] | Periods(self._rollouts_of(job))

    def _rollouts_of(self, job: str) -> list[Period]:
        return [period for jobs, period in self._rollouts if job in jobs]

    def _lock(self, job: str) -> tuple:
        return ("shared", self._jobs[job]["lock"]) if "lock" in self._jobs[job] else ("own", job)


def _outages(conditions: Conditions) -> Iterator[Period]:
    """Leases may have run out meanwhile, so each is followed by the time to recover a lost host."""
    writes = conditions.writes
    yield -math.inf, writes[0].acknowledged
    for earlier, later in pairwise(writes):
        if later.acknowledged - earlier.acknowledged > _OUTAGE or later.primary != earlier.primary:
            yield earlier.acknowledged, later.acknowledged + conditions.lease + _AFTER_A_LEASE
    yield writes[-1].acknowledged, math.inf


def _starvation(conditions: Conditions) -> Iterator[Period]:
    for readings in conditions.cpu_waits.values():
        earlier = 0
        for time, waited in readings:
            while time - readings[earlier][0] > _STARVED_OVER:
                earlier += 1
            if waited - readings[earlier][1] > _STARVED_OVER / 2:
                yield readings[earlier][0], time


def _ailments(conditions: Conditions, node: str) -> list[Ailment]:
    return [each for each in conditions.ailments if each.node == node]


def _unwell(conditions: Conditions, ailment: Ailment) -> Period:
    to_return = _LONGEST_BACK_OFF if ailment.harm is Harm.UNFIT else conditions.lease
    return ailment.began, ailment.mended + to_return + _AFTER_A_LEASE


def _may_hold(conditions: Conditions, ailment: Ailment) -> Period:
    """Only a node that is hampered keeps what it holds for as long as the fault lasts."""
    free_at = {
        Harm.KILLED: ailment.began + _AFTER_A_DEATH,
        Harm.UNFIT: ailment.began + _AFTER_A_DEATH,
        Harm.SILENCED: ailment.began + conditions.lease + _AFTER_A_LEASE,
        Harm.HAMPERED: ailment.mended + conditions.lease + _AFTER_A_LEASE,
    }[ailment.harm]
    # Those times are for other nodes that are well. Recovery goes by turns, and struck nodes waste theirs.
    others = {each.node for each in conditions.ailments if each.began < free_at < each.mended} - {
        ailment.node
    }
    return ailment.began, free_at + _LONGEST_TURN * len(others)


def _rollout(conditions: Conditions, edited: float) -> Period:
    """A node that is struck meanwhile may be the only one with the definition that wins."""
    loaded = edited + _TO_RELOAD
    struck = [each for each in conditions.ailments if each.began < loaded and edited < each.mended]
    return edited, max([loaded, *(_unwell(conditions, each)[1] for each in struck)])


def _cut_short(evidence: Evidence) -> Iterator[Hold]:
    """A run that is killed as it starts may be over before the storm has seen it."""
    for record in evidence.history:
        if record["state"] in ("lost", "failed") and record["node"]:
            ended = record["finished_at"].timestamp()
            yield Hold(record["job"], record["node"], ended, ended + 0.001)
