"""The runs that wait with no owner."""

from dataclasses import replace

import pytest

from cronce.model.line import first_in_line, in_the_way
from cronce.model.lock import WaitsFor
from cronce.model.lock_transitions import GiveWay, Regain
from tests.model.builders import at, lease, members, spec, waiting

SHARED, DISABLED = spec(lock="db"), spec(lock="db", enabled=False)
NODES = members(lease())


def fan_out(**fields):
    return waiting("wide", WaitsFor.ITEMS, **{"spec": SHARED, "holds": "db"} | fields)


@pytest.mark.parametrize(
    ("early", "held", "expected"),
    [
        pytest.param({}, (), ["z"], id="in order of arrival"),
        pytest.param({"ready_at": 2}, (), ["late"], id="by name in a tie"),
        pytest.param({}, ("db",), [], id="the lock is held"),
        pytest.param({"spec": spec(lock="disk")}, (), ["z", "late"], id="another lock"),
        pytest.param({"spec": spec()}, ("db",), ["z"], id="a retry with no shared lock"),
        pytest.param({"paused": True}, (), ["late"], id="paused"),
        pytest.param({"spec": DISABLED}, (), ["z", "late"], id="disabled"),
        pytest.param({"cancel": "by me"}, (), ["late"], id="cancelled"),
        pytest.param({"definition": "old"}, (), ["z", "late"], id="no node is known to run it"),
    ],
)
def test_the_run_that_has_waited_longest_and_can_start_gets_a_shared_lock(early, held, expected):
    line = [waiting("late", spec=SHARED, ready_at=2), waiting("z", **{"spec": SHARED, "ready_at": 1} | early)]
    assert [move.lock.job for move in first_in_line(line, held, members(lease()), at(10))] == expected


def test_retries_without_a_shared_lock_do_not_hold_each_other_up():
    assert len(first_in_line([waiting("a"), waiting("b")], (), members(lease()), at(10))) == 2


@pytest.mark.parametrize(
    ("holder", "other", "gives_way"),
    [
        pytest.param({}, {}, False, id="it can go on"),
        pytest.param({"paused": True}, {}, True, id="paused"),
        pytest.param({"spec": DISABLED}, {}, True, id="disabled"),
        pytest.param({"definition": "old"}, {}, True, id="removed"),
        pytest.param({"paused": True, "spec": spec(lock="disk")}, {}, True, id="it holds its former lock"),
        pytest.param({"paused": True, "gave_way": True}, {}, False, id="it has done so"),
        pytest.param({"paused": True, "cancel": "by me"}, {}, False, id="it is ending"),
        pytest.param({"paused": True}, {"paused": True}, False, id="the other could not start"),
        pytest.param({"paused": True}, {"spec": spec(lock="disk")}, False, id="nobody wants it"),
    ],
)
def test_a_fan_out_gives_way_if_it_cannot_go_on_and_another_could(holder, other, gives_way):
    line = [fan_out(**holder), waiting("other", **{"spec": SHARED} | other)]
    assert in_the_way(line, NODES, at(10)) == [GiveWay(line[0])] * gives_way


def test_a_fan_out_that_gave_way_takes_its_turn_again_once_it_has_let_go():
    lent = fan_out(gave_way=True, holds=None, ready_at=2)
    assert first_in_line([lent, waiting("later", spec=SHARED, ready_at=3)], (), NODES, at(10)) == [
        Regain(lent)
    ]
    assert first_in_line([lent], ("db",), NODES, at(10)) == []
    for fields in ({"paused": True}, {"definition": "old"}, {"holds": "db", "spec": spec()}):
        assert first_in_line([replace(lent, **fields)], (), NODES, at(10)) == []
