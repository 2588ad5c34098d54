"""Delivering alerts in order, and trying again while a receiver is down."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from functools import partial

from cronce.config.job import Config, Job
from cronce.model.alert import Delivery
from cronce.node.alerts.incidents import incident_key
from cronce.node.alerts.receivers import Receiver, mark_for, still_owed
from cronce.node.alerts.sending import send
from cronce.node.alerts.wording import compose
from cronce.node.events import Event, Events
from cronce.node.log import Log
from cronce.node.routines import Routine, Spawn
from cronce.node.session.admission import Admission
from cronce.node.session.clock import Clock
from cronce.store.alerts import Alerts
from cronce.store.runs import Runs
from cronce.text import duration

_TIME_TO_SEND = timedelta(seconds=90)
_GIVE_UP_AFTER = timedelta(days=1)
_LONGEST_PAUSE = 300
_AT_ONCE = 4


class Courier:
    def __init__(
        self,
        alerts: Alerts,
        runs: Runs,
        config: Callable[[], Config],
        admission: Admission,
        clock: Clock,
        events: Events,
        spawn: Spawn,
        log: Log,
    ) -> None:
        self._alerts, self._runs, self._config, self._admission = alerts, runs, config, admission
        self._clock, self._spawn, self._log = clock, spawn, log
        self._sending: set[str] = set()
        self.routine = Routine("alerts", self._deliver, 2, rest=0.05)
        events.on(Event.ALERT_RAISED, do=self.routine.again)

    def is_sending(self) -> bool:
        return bool(self._sending)

    async def _deliver(self) -> None:
        on_duty = self._admission.has_joined() and not self._admission.is_stopping()
        if not on_duty or not any(job.keys.notify for job in self._config().jobs.values()):
            return
        # Each receiver gets a job's alerts in order, and one that is down holds up no other.
        owed_earlier: dict[str, set[Receiver]] = defaultdict(set)
        for delivery in await self._alerts.oldest_unsent():
            job, now = self._config().jobs.get(delivery.alert.job), self._clock.date()
            if job is None or job.keys.notify is None or job.name in self._sending:
                continue
            owed = still_owed(job.keys.notify.to, delivery.delivered)
            held_back = owed & owed_earlier[job.name]
            owed_earlier[job.name] |= owed
            if (owed and owed == held_back) or delivery.next_try_at > now or len(self._sending) >= _AT_ONCE:
                continue
            if claimed := await self._alerts.claim(delivery, now + _TIME_TO_SEND * max(len(owed), 1)):
                self._sending.add(job.name)
                self._spawn(self._send(job, claimed, owed, held_back))

    async def _send(
        self, job: Job, delivery: Delivery, owed: set[Receiver], held_back: set[Receiver]
    ) -> None:
        alert, failed = delivery.alert, []
        try:
            title, body = compose(job, alert, await self._runs.get(alert.run_id) if alert.run_id else None)
            key = incident_key(await self._alerts.cluster_id(), job.name)
            for receiver in sorted(owed - held_back):
                if await _in_thread(partial(send, receiver.url, alert.event, title, body, key)):
                    owed = owed - {receiver}
                    await self._alerts.delivered(delivery, mark_for(receiver, owed))
                else:
                    failed.append(receiver.url.partition(":")[0])
            now, pause = self._clock.date(), min(2 ** min(delivery.tries, 10), _LONGEST_PAUSE)
            again = bool(owed) and now - delivery.created_at < _GIVE_UP_AFTER
            await self._alerts.try_again(delivery, now + timedelta(seconds=pause) if again else None)
        finally:
            self._sending.discard(job.name)
            self.routine.again()
        what = f"{job.name}: the {alert.event} alert"
        if failed:
            then = f"trying again in {duration(pause)}" if again else "giving up after a day"
            message = f"{what} did not reach its {', '.join(failed)} receiver; {then}"
            self._log.warn("alert_failed", message, job=job.name)
        else:
            self._log.say("alert_sent", f"{what} was sent", job=job.name, event=alert.event.value)


def _in_thread(call: Callable[[], bool]) -> asyncio.Future[bool]:
    """A thread of its own, which cannot hold up the node's exit."""
    future: Future[bool] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception:
            future.set_result(False)

    threading.Thread(target=run, name="cronce-alert", daemon=True).start()
    return asyncio.wrap_future(future)
