"""How often a node looks at its configuration."""

import asyncio
from unittest.mock import Mock

import pytest

from cronce.node.origin import Loaded, Origin
from cronce.node.session import reload


@pytest.mark.parametrize(("cost", "is_rare"), [(0, False), (0.1, True)])
def test_costly_looks_are_rare_and_a_forced_reload_does_not_wait(tmp_path, monkeypatch, cost, is_rare):
    (tmp_path / "cronce.yaml").write_text("jobs: {a: {command: run}}")
    log, looks, sight = Mock(), [], Origin.sight
    reloader = reload.Reloader(Loaded.read(tmp_path / "cronce.yaml"), Mock(), log)

    def costly(*args):
        looks.append(args)
        return sight(*args)

    async def until(condition):
        while not condition():
            await asyncio.sleep(0.005)

    async def watch():
        running = asyncio.create_task(reloader.routine.run(log))
        await until(lambda: len(looks) >= (1 if is_rare else 3))
        await asyncio.sleep(0.2)
        assert (len(looks) == 1) == is_rare
        reloader.force()
        await until(lambda: log.say.called)
        running.cancel()

    monkeypatch.setattr(Origin, "sight", costly)
    monkeypatch.setattr(reload, "_POLL", 0.01)
    monkeypatch.setattr(reload, "_SHARE_OF_A_CORE", 0.001)
    monkeypatch.setattr(reload, "time", Mock(thread_time=lambda: cost * len(looks)))
    asyncio.run(asyncio.wait_for(watch(), 20))
