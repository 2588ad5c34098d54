"""A run under a `rate_limit` reaches the supervisor a moment before its turn."""

import time

import pytest

from tests.support.cluster import ROOT
from tests.support.ledger import Ledger
from tests.support.supervised import Supervised


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@pytest.fixture
def here(tmp_path, ledger):
    jobs = {"command": {"command": ledger.command()}, "def": ledger.call(), "async": ledger.async_call()}
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    with Supervised(tmp_path, jobs) as supervised:
        yield supervised


def turn_in(seconds):
    return {"not_before": time.monotonic() + seconds, "begin_by": time.monotonic() + 60}


def test_it_begins_no_sooner(here, ledger):
    earliest = time.time() + 1.5
    runs = here.start_together("command", "def", "async", **turn_in(1.5))
    assert [run.wait().reason for run in runs] == [None] * 3
    assert [start.time >= earliest for start in ledger.starts()] == [True] * 3


def test_it_never_begins_if_it_is_cancelled_meanwhile(here, ledger):
    cancelled, kept = here.start_together("command", "command", **turn_in(2))
    here.cancel(cancelled)
    assert (cancelled.wait().state, kept.wait().state) == ("cancelled", "succeeded")
    assert [start.run_id for start in ledger.starts()] == [kept.id]


def test_it_never_begins_if_the_lease_ends_meanwhile(here, ledger):
    run = here.start("command", **turn_in(2))
    here.set_deadline(0)
    assert run.wait().state == "lost"
    here.set_deadline(3600)
    later = here.start("command", **turn_in(2))
    assert later.wait().state == "succeeded"
    assert [start.run_id for start in ledger.starts()] == [later.id]


def test_a_reload_hands_it_back_unless_its_turn_has_come(tmp_path, ledger):
    with Supervised(tmp_path, {"job": {"command": ledger.held(gate := tmp_path / "gate")}}) as here:
        begun = here.start("job", **turn_in(0.1))
        ledger.wait_for_starts("job")
        held = here.start("job", **turn_in(2))
        here.reload(tmp_path)
        assert held.wait().unstarted
        gate.touch()
        later = here.start("job", **turn_in(2))
        assert (begun.wait().state, later.wait().state) == ("succeeded", "succeeded")
    assert [start.run_id for start in ledger.starts()] == [begun.id, later.id]
