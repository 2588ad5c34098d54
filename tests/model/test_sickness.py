"""What a node does about the parts that ail."""

import pytest

from cronce.model.lease import Ailment
from cronce.model.order import Order
from cronce.model.sickness import Finding, Holds, Role, gives_up_lease, is_covered, is_unwell, sound_peers
from tests.model.builders import at, lease, members

ALERTS, QUEUES = Finding("alerts", "", Role.SIDE), Finding("queues", "", Role.VITAL)
COMPLETION = Finding("completion", "", Role.ESSENTIAL)
POISONED = Finding("completion", "", Role.ESSENTIAL, works_at_times=True)


@pytest.mark.parametrize(
    ("findings", "covered", "asking", "unwell"),
    [
        ([ALERTS], True, None, False),
        ([QUEUES], True, None, True),
        ([QUEUES], True, "requests", True),
        ([QUEUES], True, "queues", False),
        ([QUEUES], False, None, False),
        ([COMPLETION], False, None, True),
        ([COMPLETION, QUEUES], True, "queues", True),
        ([POISONED], True, None, True),
        ([POISONED], False, None, False),
    ],
)
def test_whether_a_node_takes_no_work(findings, covered, asking, unwell):
    assert is_unwell(findings, covered=covered, has_sound_peer=covered, asking=asking) == unwell


@pytest.mark.parametrize("peer", [True, False])
def test_one_jobs_refused_outcomes_stop_a_node_only_while_another_is_sound(peer):
    finding = Finding("completion", "", Role.ESSENTIAL, of_one_job=True)
    assert is_unwell([finding], covered=False, has_sound_peer=peer) == peer


@pytest.mark.parametrize(
    ("peer", "covered"),
    [
        (lease("b"), True),
        (lease("b", ailments=(ALERTS.ailment,)), True),
        (lease("b", ailments=(QUEUES.ailment,)), False),
        (lease("b", draining=True), False),
        (lease("b", ready=False), False),
        (lease("b", renewed_at=-30), False),
        (lease("b", "old"), False),
        (lease("b", "new, untagged"), False),
    ],
)
def test_a_node_leaves_its_work_only_to_sound_peers_that_can_run_it(peer, covered):
    nodes = members(lease("a"), peer)
    assert is_covered(nodes, "new", sound_peers(nodes, "a", at(1))) == covered


def test_a_peer_with_more_tags_covers_too():
    nodes = members(lease("a", "new, untagged"), lease("b"))
    assert is_covered(nodes, "new, untagged", sound_peers(nodes, "a", at(1)))


@pytest.mark.parametrize(
    ("finding", "holds", "ailing_for", "running", "peer", "gives_up"),
    [
        (COMPLETION, Holds.NOTHING, 1000, False, True, False),
        (COMPLETION, Holds.WORK, 9, False, True, False),
        (COMPLETION, Holds.WORK, 10, True, True, True),
        (COMPLETION, Holds.WORK, 10, False, False, True),
        (COMPLETION, Holds.WORK, 1000, True, False, False),
        (POISONED, Holds.WORK, 199, True, True, False),
        (POISONED, Holds.WORK, 200, True, True, True),
        (Finding("completion", "", Role.ESSENTIAL, of_one_job=True), Holds.WORK, 199, True, True, False),
        (QUEUES, Holds.PERHAPS, 10, True, True, False),
        (QUEUES, Holds.PERHAPS, 10, False, True, True),
    ],
)
def test_runs_are_killed_only_to_free_work_that_another_node_can_take(
    finding, holds, ailing_for, running, peer, gives_up
):
    assert gives_up_lease(finding, holds, ailing_for, 20, running=running, has_sound_peer=peer) == gives_up


def test_nobody_waits_for_an_unwell_node_and_chores_fall_to_one_without_ailments():
    ailing = (Ailment("owed history", ""),)
    nodes = members(lease("a", unwell=True, ailments=ailing), lease("b", ailments=ailing), lease("c"))
    orders = [Order(nodes, name, at(1)) for name in "abc"]
    assert [order.place("new") for order in orders] == [(0, 1), (0, 2), (1, 2)]
    assert [order.rank_for_chores() for order in orders] == [1, 1, 0]
