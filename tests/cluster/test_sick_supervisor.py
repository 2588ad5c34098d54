"""Nodes whose supervisor hangs, or cannot be replaced."""

import signal

import pytest

from tests.support.history import assert_promises_kept
from tests.support.processes import is_alive
from tests.support.sickness import Preludes, supervisor_of
from tests.support.waiting import wait_for


def test_a_stopped_supervisor_is_replaced_with_its_runs_and_the_jobs_go_on(cluster):
    held, quick = cluster.ledger.held(), cluster.ledger.command()
    jobs = {"held": {"command": held}, "quick": {"command": quick}, "call": cluster.ledger.call()}
    cluster.write({name: keys | {"every": "1s"} for name, keys in jobs.items()}, lease="4s")
    cluster.start_all("a", "b", "c")
    (first,) = cluster.ledger.wait_for_starts("held")
    node = cluster.node(first.node)
    stopped = supervisor_of(node)
    stopped.suspend()

    cluster.ledger.wait_for_starts("held", 2)
    assert not any(map(is_alive, (stopped, first.pid)))
    (run,) = cluster.runs(run_id=first.run_id)
    assert (run["state"], run["reason"]) == ("lost", "its supervisor process hung, and was killed")
    cluster.ledger.wait_for_more("call")
    cluster.ledger.wait_for_more("quick", node=node.name)
    assert_promises_kept(cluster, *jobs)


@pytest.mark.slow
def test_a_node_takes_no_work_until_it_has_a_supervisor_again(cluster):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}})
    preludes, tries = Preludes(cluster.folder, cluster.env["PYTHONPATH"]), cluster.folder / "tries"
    tries.touch()
    sick = cluster.start("sick", env=preludes.env, wait=False)
    cluster.start("well")
    cluster.ledger.wait_for_starts("job", node="sick")
    with preludes.given("supervisor", f"print(file=open({str(tries)!r}, 'a'), flush=True); os._exit(3)"):
        supervisor_of(sick).kill()
        wait_for(lambda: len(tries.read_text()) >= 2)
        slots = [start.slot for start in cluster.ledger.wait_for_more("job", 3)]
        assert not cluster.runs("job", node="sick", slot={"$gt": slots[0]})
    cluster.ledger.wait_for_more("job", node="sick")
    assert_promises_kept(cluster, "job")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_node_that_ends_while_its_supervisor_is_stopped_leaves_nothing(cluster, number):
    cluster.write({"job": {"every": "1s", "command": cluster.ledger.held()}}, lease="4s")
    node = cluster.start("a")
    (start,) = cluster.ledger.wait_for_starts("job")
    stopped = supervisor_of(node)
    stopped.suspend()
    node.signal(number)
    assert node.wait() == (0 if number == signal.SIGTERM else -number)
    wait_for(lambda: not any(map(is_alive, (stopped, start.pid))))
    assert node.lease() is None
