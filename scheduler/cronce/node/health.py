"""Which jobs are failing, and which of their outcomes deserve an alert."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cronce.node.state import NodeState
from cronce.schedule.retries import FAILURES
from cronce.store import alerts
from cronce.store.connection import Doc
from cronce.text import iso

_HOUR = timedelta(hours=1)
_MOST_FAILURE_ALERTS_AN_HOUR = 5
_HEALTH = ("failing_since", "last_success_at", "created_at", "paused", "resumed_at")


class Result(NamedTuple):
    """How a run's last attempt ended."""

    job: str
    spec: Doc
    run_id: str
    state: str
    at: datetime


async def note(node: NodeState, results: Sequence[Result]) -> None:
    """Safe to repeat. It comes before the release, which clears `failing_since` after a success."""
    failed = {result.job: result for result in results if result.state in FAILURES}
    await node.store.jobs.mark_failing({job: result.at for job, result in failed.items()})
    watched = [result for result in results if "notify" in result.spec]
    if not watched:
        return
    succeeded = [result for result in watched if result.state == "succeeded"]
    latest = {result.job: result for result in succeeded} | failed
    for lock in await node.store.jobs.read(list({result.job for result in watched} & set(latest)), _HEALTH):
        await (_failed if lock["_id"] in failed else _succeeded)(node, lock, latest[lock["_id"]])
    for result in succeeded:
        if "success" in result.spec["notify"]:
            await _raise(node, f"{result.job}/success/{result.run_id}", "success", result, None)


async def _failed(node: NodeState, lock: Doc, result: Result) -> None:
    """One alert when a job starts to fail, then at most one an hour while it goes on failing."""
    since = lock.get("failing_since")
    if since is None or "failure" not in result.spec["notify"]:
        return
    recent = await node.store.alerts.count_since(result.job, "failure", node.clock.date() - _HOUR)
    if recent < _MOST_FAILURE_ALERTS_AN_HOUR:
        hours = max(0, (result.at - since) // _HOUR)
        await _raise(node, f"{result.job}/failure/{iso(since)}/{hours}", "failure", result, since)


async def _succeeded(node: NodeState, lock: Doc, result: Result) -> None:
    events, since = result.spec["notify"], lock.get("failing_since")
    if "recovery" not in events or not (since or result.spec.get("expect_success_every")):
        return
    # Good news only follows bad news that was sent, so that a flapping job stays within its limit.
    bad_news = [_late_id(lock), *([f"{result.job}/failure/{iso(since)}/"] if since else [])]
    # The alert of a weekly job's failure has expired by its next run, and its incident is still open.
    presumed = since and ("failure" not in events or node.clock.date() - since >= alerts.KEPT)
    if presumed or await node.store.alerts.any_of(bad_news, result.job):
        await _raise(node, f"{result.job}/recovery/{iso(_last_good(lock))}", "recovery", result, since)


async def check_lateness(node: NodeState) -> None:
    limits = {
        name: job.keys.expect_success_every
        for name, job in node.config.jobs.items()
        if job.keys.expect_success_every and job.keys.enabled and "late" in job.spec.get("notify", ())
    }
    if not limits or not node.ready:
        return
    now, late = node.clock.date(), {}
    for lock in await node.store.jobs.read(list(limits), _HEALTH):
        # After a pause the job gets its whole time again, or resuming it would page somebody.
        watched_since = max(_last_good(lock), lock.get("resumed_at") or lock["created_at"])
        if not lock["paused"] and (now - watched_since).total_seconds() > limits[lock["_id"]]:
            late[_late_id(lock)] = lock
    for alert_id in set(late) - await node.store.alerts.known(list(late)):
        since = late[alert_id].get("last_success_at")
        await node.store.alerts.add(alert_id, late[alert_id]["_id"], "late", now, since=since)
        node.signals.alerts.wake()


def _last_good(lock: Doc) -> datetime:
    moment: datetime = lock.get("last_success_at") or lock["created_at"]
    return moment


def _late_id(lock: Doc) -> str:
    return f"{lock['_id']}/late/{iso(_last_good(lock))}"


async def _raise(node: NodeState, alert_id: str, event: str, result: Result, since: datetime | None) -> None:
    await node.store.alerts.add(
        alert_id, result.job, event, node.clock.date(), run_id=result.run_id, since=since
    )
    node.signals.alerts.wake()
