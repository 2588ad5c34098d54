"""A node from start to exit: wiring the parts together, and shutting down gracefully."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from cronce.errors import DatabaseError
from cronce.node import health
from cronce.node.alerts import Courier
from cronce.node.audit import Audit
from cronce.node.claimer import SlotClaimer
from cronce.node.code import CodeWatch
from cronce.node.definitions import Definitions
from cronce.node.heartbeat import Heartbeat
from cronce.node.origin import Loaded
from cronce.node.queue import Queue
from cronce.node.recovery import Recovery
from cronce.node.reload import Reloader
from cronce.node.runner import Runner
from cronce.node.settler import Settler
from cronce.node.slots import Slots
from cronce.node.state import NodeState
from cronce.node.timer import Timer
from cronce.node.waiting import Waiting
from cronce.store.connection import StoreError
from cronce.store.database import Store
from cronce.store.doorbell import News
from cronce.text import counted

_NEVER = 3600.0
_STOP_RUNS = 2
_LEAST_TO_SETTLE = 3.0


class RunningNode:
    """Made and used on one event loop."""

    def __init__(
        self, name: str, tags: Sequence[str], loaded: Loaded, uri: str, shutdown_timeout: float | None
    ) -> None:
        assert loaded.config is not None
        self.state = node = NodeState(name, tags, loaded.config, Store(uri))
        loaded.config = None  # Or the caller would keep it alive after a reload.
        self._shutdown_timeout = shutdown_timeout
        self._stop_requests = 0
        self._stop_requested = asyncio.Event()
        self._refusal: DatabaseError | None = None

        self._settler = settler = Settler(node)
        self._reloader = Reloader(node, loaded.origin, loaded.sighting, self._reloaded)
        self._code = CodeWatch(node.log, self._renew_workers)
        self._runner = runner = Runner(node, settler, self._code.imported)
        self._audit = audit = Audit(node, runner, settler)
        self._slots = slots = Slots(node, runner, settler, SlotClaimer(node, runner, audit))
        settler.on_released = slots.released
        self._waiting = waiting = Waiting(node, settler, audit)
        self._queue = Queue(node, runner, settler, audit, lambda: slots.starved or waiting.starved)
        self._timer = Timer(node, slots.fire)
        self._heartbeat = Heartbeat(node, runner.supervisor, uri)
        self._courier = Courier(node)

    def reload(self) -> None:
        self._reloader.force()

    def stop(self) -> None:
        """The first call lets runs finish, the second stops them, and the third kills them."""
        self._stop_requests += 1
        self.state.stopping = True
        self._stop_requested.set()

    async def run(self) -> None:
        node = self.state
        try:
            for warning in node.config.warnings:
                node.log.warn("config_warning", str(warning))
            self._renew_workers()
            node.routines.repeat(self._reloader.check, 0.5, node.signals.reload)
            node.routines.repeat(self._code.check, 1)
            node.routines.spawn(self._connect())
            await self._stop_requested.wait()
            await self._finish_runs()
        finally:
            self._timer.close()
            await node.routines.close()
            self._runner.supervisor.set_will(None)
            await self._runner.supervisor.close()
            with suppress(StoreError), node.store.within(2):
                await self._heartbeat.leave()
            await node.store.close()
        if self._refusal:
            raise self._refusal
        node.log.say("stopped", "stopped")

    async def _connect(self) -> None:
        node = self.state
        while True:
            try:
                await node.store.prepare()
                return self._start_routines()
            except StoreError as error:
                node.log.trouble(error)
                await asyncio.sleep(1)
            except DatabaseError as error:
                return self._refuse(error)

    def _start_routines(self) -> None:
        node, slots, signals, repeat = self.state, self._slots, self.state.signals, self.state.routines.repeat
        repeat(self._beat, _NEVER, signals.heartbeat, rest=0.01)
        repeat(Definitions(node).reconcile, 60, signals.definitions, rest=0.02)
        repeat(Recovery(node, self._settler).check, node.poll_interval, signals.recovery, rest=0.1)
        repeat(self._audit.check, 0.5, signals.audit, rest=0.05)
        repeat(self._audit.write_off_strays, min(node.config.cluster.lease, 15), signals.strays)
        repeat(self._timer.keep_time, 0.25, signals.timer)
        repeat(slots.sweep, 15, signals.sweep, rest=0.1)
        repeat(slots.look_again, 0.5, slots.signal, rest=0.02)
        repeat(self._use_room, _NEVER, signals.room, rest=0.002)
        repeat(self._waiting.move_on, node.poll_interval, signals.waiting, rest=0.01)
        repeat(self._queue.drain, node.poll_interval, signals.queue)
        repeat(self._runner.publish, _NEVER, self._runner.signal, rest=0.05)
        repeat(self._settler.flush, _NEVER, self._settler.signal)
        repeat(self._courier.deliver, 2, signals.alerts, rest=0.05)
        repeat(partial(health.check_lateness, node), 2)
        repeat(self._listen, _NEVER)

    async def _beat(self) -> None:
        try:
            await self._heartbeat.beat()
        except DatabaseError as error:
            self._refuse(error)

    async def _use_room(self) -> None:
        await self._slots.feed_starved()
        if self._waiting.starved:
            self.state.signals.waiting.wake()
        if self._queue.wants_room:
            self.state.signals.queue.wake()

    async def _listen(self) -> None:
        node = self.state

        def rang(news: News) -> None:
            node.hears_doorbell = True
            node.hear(news)

        try:
            await node.store.doorbell.listen(rang)
        finally:
            node.hears_doorbell = False
            node.hear(News.ANY)

    def _renew_workers(self) -> None:
        self._code.forget()
        self._runner.warm(str(self._reloader.folder))

    def _reloaded(self) -> None:
        self._renew_workers()
        self.state.signals.definitions.wake()
        self.state.signals.timer.wake()

    def _refuse(self, error: DatabaseError) -> None:
        if not self._refusal:
            self._refusal = error
            self.stop()

    async def _finish_runs(self) -> None:
        node, timeout = self.state, self._shutdown_timeout
        node.signals.heartbeat.wake()
        if node.running:
            node.log.say("stopping", f"waiting for {counted(node.running, 'run')}; signal again to stop them")
        await _until(lambda: not node.running or self._stop_requests >= _STOP_RUNS, timeout)
        if node.running:
            self._stop_requests = max(self._stop_requests, _STOP_RUNS)  # The timeout counts as a signal.
        while node.running:
            self._runner.stop_all("its node was shut down", at_once=self._in_a_hurry)
            await _until(lambda: not node.running, 0.2)
        # Even in a hurry, or the runs just killed would keep their locks until another node comes.
        await _until(lambda: not self._settler.backlog, _LEAST_TO_SETTLE)
        # What cannot be stored within a lease is recovery's, as it would be anyway.
        await _until(lambda: not self._settler.backlog or self._in_a_hurry, node.config.cluster.lease)
        await _until(lambda: self._courier.idle or self._in_a_hurry, 10)

    @property
    def _in_a_hurry(self) -> bool:
        return self._stop_requests > _STOP_RUNS


async def _until(condition: Callable[[], bool], longest: float | None) -> None:
    started = time.monotonic()
    while not condition() and (longest is None or time.monotonic() - started < longest):
        await asyncio.sleep(0.02)
