"""A run under a `rate_limit` reaches the supervisor a moment before its turn."""

import time

import pytest

from tests.support.cluster import ROOT
from tests.support.ledger import Ledger
from tests.support.supervised import Supervised, printed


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


def test_a_reload_comes_after_it_and_before_the_runs_that_follow(tmp_path):
    (code := tmp_path / "deployed.py").write_text("async def old(ctx): print('old')\n")
    with Supervised(tmp_path, {name: {"call": f"deployed:{name}"} for name in ("old", "renamed")}) as here:
        here.printed("old")
        code.write_text("async def renamed(ctx): print('new')\n")
        held = here.start("old", **turn_in(1))
        here.reload(tmp_path)
        assert (here.printed("renamed"), printed(held.wait())) == ("new\n", "old\n")
