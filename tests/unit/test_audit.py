import asyncio
from types import SimpleNamespace

from cronce.node.events import Events
from cronce.node.upkeep.audit import Audit


def test_a_cancel_that_is_still_being_written_empties_the_stock_before_it_frees_a_place():
    stocked, stocked_at_the_stop = ["second", "third"], {}
    reads = iter([["running"], ["running", "second"], ["running", "second", "third"]])

    async def needing_attention(lease, in_doubt):
        return [SimpleNamespace(run_id=name, cancel="asked to", token="t") for name in next(reads)]

    def take_from_stock(reasons):
        stocked[:] = [name for name in stocked if name not in reasons]

    tasks = SimpleNamespace(needing_attention=needing_attention)
    stock = SimpleNamespace(jobs=lambda: ["work"] if stocked else [], cancel=take_from_stock)
    runner = SimpleNamespace(cancel=lambda name, _: stocked_at_the_stop.setdefault(name, list(stocked)))
    audit = Audit(None, tasks, None, None, runner, stock, None, None, None, Events())
    asyncio.run(audit._check_tasks("lease", []))
    assert stocked_at_the_stop["running"] == []
