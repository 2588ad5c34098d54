"""The states in which tasks begin and end."""

import pytest

from cronce.model import task_transitions as moves
from cronce.model.claim import Inputs
from cronce.model.run import Kind, RunState
from cronce.model.task import GroupPlace
from tests.model.builders import at, task

PLACE = GroupPlace("job", "customer", 1)


@pytest.mark.parametrize(
    ("kind", "place", "state"),
    [
        (Kind.MESSAGE, None, "ready"),
        (Kind.MESSAGE, PLACE, "blocked"),
        (Kind.ITEM, None, "held"),
        *(
            (kind, None, "pending")
            for kind in (Kind.TRIGGER, Kind.BACKFILL, Kind.RETRY, Kind.FOLLOWER, Kind.SPLIT)
        ),
    ],
)
def test_a_new_task_waits_for_a_node_its_group_its_list_or_its_lock(kind, place, state):
    assert moves.Add("task", "job", kind, at(0), place=place).state == state


@pytest.mark.parametrize("outcome", ["succeeded", "cancelled", "failed", "timed_out", "lost"])
def test_only_messages_and_items_that_failed_are_set_aside(outcome):
    ends = {kind: moves.end(kind, RunState(outcome), at(1), at(2)) for kind in Kind}
    expected = dict.fromkeys(Kind, moves.Finish(outcome, at(1), at(2)))
    if outcome not in ("succeeded", "cancelled"):
        expected |= dict.fromkeys((Kind.MESSAGE, Kind.ITEM), moves.SetAside(outcome, at(1)))
    assert ends == expected


def test_a_message_that_is_requeued_is_ready_unless_it_must_go_to_the_end_of_its_group():
    redo = Inputs(redo="run.1")
    assert moves.requeue(task(), redo, None, at(9)) == moves.Requeue("task", at(9), redo)
    assert moves.requeue(task(), redo, PLACE, at(9)) == moves.RejoinGroup("task", at(9), redo, PLACE)


@pytest.mark.parametrize(("work", "run_id"), [(None, "task.2"), ("job@slot", "job@slot.2")])
def test_a_retry_of_other_work_is_numbered_with_that_work(work, run_id):
    assert task(work=work, attempt=2).run_id == run_id
