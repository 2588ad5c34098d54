"""Runs of one job that go on side by side: under `max_parallel`, or one on each node."""

from collections.abc import Iterator
from datetime import datetime

from tests.chaos.evidence import Evidence, in_company, lanes, name_of
from tests.chaos.excuses import Excuses, slowness
from tests.support.ledger import Entry

_VERY_SLOW = 4


def more_than_max_parallel(evidence: Evidence) -> Iterator[str]:
    limited = (span for span in evidence.spans if "max_parallel" in evidence.jobs[span.job])
    for job, spans in lanes(limited, lambda span: [span.job]).items():
        for span, living in in_company(spans):
            if len(living) >= evidence.jobs[job]["max_parallel"]:
                yield f"{name_of(span)} started beside {', '.join(map(name_of, living))}"


def fences_shared(evidence: Evidence) -> Iterator[str]:
    """Runs that may overlap need not start in the order of their fences, as other runs must."""
    overlapping = (span for span in evidence.spans if evidence.may_overlap(span.job))
    for (_, fence), spans in lanes(overlapping, lambda span: [(span.job, span.fence)]).items():
        if len(spans) > 1:
            yield f"{' and '.join(map(name_of, spans))} had {fence}"


def items_on_the_wrong_node(evidence: Evidence) -> Iterator[str]:
    for span in _node_items(evidence):
        if span.item != span.node:
            yield f"{name_of(span)} was for {span.item}"


def items_twice_on_a_node(evidence: Evidence) -> Iterator[str]:
    """The storm's job has no retries, so not even a loss allows it."""
    for spans in lanes(_node_items(evidence), lambda span: [(span.job, span.slot, span.node)]).values():
        if len(spans) > 1:
            yield ", then ".join(map(name_of, spans))


def nodes_left_out(evidence: Evidence) -> Iterator[str]:
    started = {(span.job, span.slot, span.node) for span in _node_items(evidence)}
    for job, slot, node in owed_an_item(evidence):
        if (job, slot, node) not in started:
            yield f"{job} at {slot.timestamp():.0f} did not run on {node}, which was well"


def owed_an_item(evidence: Evidence) -> Iterator[tuple[str, datetime, str]]:
    """The nodes that had no excuse from the slot until its run was over.

    None while MongoDB is very slow: a node whose writes time out takes no work, and so is no part of a run.
    """
    excuses = Excuses(evidence)
    for record in evidence.history:
        if evidence.on_each_node(job := record["job"]) and "failed" in record and record["finished_at"]:
            period = record["slot"].timestamp(), record["finished_at"].timestamp()
            if slowness(evidence.conditions, period[0]) > _VERY_SLOW:
                continue
            for node in evidence.conditions.nodes:
                if not excuses.of_node(node, job).meets(*period):
                    yield job, record["slot"], node


CHECKS = (
    more_than_max_parallel,
    fences_shared,
    items_on_the_wrong_node,
    items_twice_on_a_node,
    nodes_left_out,
)


def _node_items(evidence: Evidence) -> Iterator[Entry]:
    return (span for span in evidence.spans if evidence.on_each_node(span.job))
