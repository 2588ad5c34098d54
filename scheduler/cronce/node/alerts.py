"""Delivering alerts in order, and trying again while a receiver is down."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from functools import partial

from cronce.config.job import Job
from cronce.node.incidents import incident_key
from cronce.node.receivers import Receiver, mark_for, still_owed
from cronce.node.sending import send
from cronce.node.state import NodeState
from cronce.store.connection import Doc
from cronce.text import duration, iso, printable

_TIME_TO_SEND = timedelta(seconds=90)
_GIVE_UP_AFTER = timedelta(days=1)
_LONGEST_PAUSE = 300
_OUTPUT_SHOWN = 1000
_AT_ONCE = 4


class Courier:
    def __init__(self, node: NodeState) -> None:
        self._node = node
        self._sending: set[str] = set()

    async def deliver(self) -> None:
        node = self._node
        if not node.ready or node.stopping or not any(job.keys.notify for job in node.config.jobs.values()):
            return
        # Each receiver gets a job's alerts in order, and one that is down holds up no other.
        owed_earlier: dict[str, set[Receiver]] = defaultdict(set)
        for alert in await node.store.alerts.oldest_unsent():
            job, now = node.config.jobs.get(alert["job"]), node.clock.date()
            if job is None or job.keys.notify is None or job.name in self._sending:
                continue
            owed = still_owed(job.keys.notify.to, alert["delivered"])
            held_back = owed & owed_earlier[job.name]
            owed_earlier[job.name] |= owed
            if (owed and owed == held_back) or alert["next_try_at"] > now or len(self._sending) >= _AT_ONCE:
                continue
            if claimed := await node.store.alerts.claim(alert, now + _TIME_TO_SEND * max(len(owed), 1)):
                self._sending.add(job.name)
                node.routines.spawn(self._send(job, claimed, owed, held_back))

    @property
    def idle(self) -> bool:
        return not self._sending

    async def _send(self, job: Job, alert: Doc, owed: set[Receiver], held_back: set[Receiver]) -> None:
        node, failed = self._node, []
        try:
            run = await node.store.runs.get(alert["run_id"]) if "run_id" in alert else None
            title, body = compose(job, alert, run)
            key = incident_key(await node.store.alerts.cluster_id(), job.name)
            for receiver in sorted(owed - held_back):
                if await _in_thread(partial(send, receiver.url, alert["event"], title, body, key)):
                    owed = owed - {receiver}
                    await node.store.alerts.delivered(alert, mark_for(receiver, owed))
                else:
                    failed.append(receiver.url.partition(":")[0])
            now, pause = node.clock.date(), min(2 ** min(alert["tries"], 10), _LONGEST_PAUSE)
            again = bool(owed) and now - alert["created_at"] < _GIVE_UP_AFTER
            await node.store.alerts.try_again(alert, now + timedelta(seconds=pause) if again else None)
        finally:
            self._sending.discard(job.name)
            node.signals.alerts.wake()
        what = f"{job.name}: the {alert['event']} alert"
        if failed:
            then = f"trying again in {duration(pause)}" if again else "giving up after a day"
            node.log.warn(
                "alert_failed", f"{what} did not reach its {', '.join(failed)} receiver; {then}", job=job.name
            )
        else:
            node.log.say("alert_sent", f"{what} was sent", job=job.name, event=alert["event"])


def compose(job: Job, alert: Doc, run: Doc | None) -> tuple[str, str]:
    lines = [job.keys.description] if job.keys.description else []
    if alert["event"] == "late":
        headline = "is late"
        last = (
            f"Its last success was at {iso(alert['since'])}." if alert["since"] else "It has never succeeded."
        )
        lines.append(f"It should succeed every {duration(job.keys.expect_success_every or 0)}. {last}")
    else:
        state = run["state"] if run else "failed"
        failure = {"timed_out": "timed out", "lost": "was lost", "missed": "missed a slot"}.get(
            state, "failed"
        )
        headline = {"failure": failure, "recovery": "has recovered", "success": "succeeded"}[alert["event"]]
        lines.append(f"Run: {alert['run_id']}")
    if run:
        facts = {"Slot": iso(run["slot"]), "Node": run["node"], "Reason": run["reason"]}
        lines += [f"{label}: {value}" for label, value in facts.items() if value]
    if alert["since"] and alert["event"] != "late":
        lines.append(f"Failing since: {iso(alert['since'])}")
    if run and "output" in run and alert["event"] == "failure":
        lines += [
            "",
            "The end of its output:",
            (run["output"]["head"] + run["output"]["tail"])[-_OUTPUT_SHOWN:],
        ]
    return f"Cronce: {job.name} {headline}", printable("\n".join(lines))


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
