"""Marking jobs as failing, and raising the alerts that their outcomes deserve."""

from collections.abc import Sequence

from cronce.model import alert
from cronce.model.alert import Alert, AlertEvent, Result
from cronce.model.condition import is_failing
from cronce.model.lock import Health
from cronce.model.lock_transitions import MarkFailing
from cronce.model.run import FAILURES, RunState
from cronce.node.events import Event, Events
from cronce.node.session.clock import Clock
from cronce.store.alerts import Alerts
from cronce.store.jobs import Jobs


class HealthKeeper:
    def __init__(self, jobs: Jobs, alerts: Alerts, clock: Clock, events: Events) -> None:
        self._jobs, self._alerts, self._clock, self._events = jobs, alerts, clock, events

    async def note(self, results: Sequence[Result]) -> None:
        """Safe to repeat. It comes before the release, which ends a job's failing after a success."""
        failed = {result.job: result for result in results if result.state in FAILURES}
        await self._jobs.mark_failing(MarkFailing(job, result.at) for job, result in failed.items())
        succeeded = [each for each in results if each.spec.notify and each.state is RunState.SUCCEEDED]
        skipped = [r for r in results if r.spec.expect_success_every and r.state is RunState.SKIPPED]
        latest = {each.job: each for each in (*skipped, *succeeded, *failed.values()) if each.spec.notify}
        for health in await self._jobs.health(list(latest)):
            await (self._failed if health.job in failed else self._succeeded)(latest[health.job], health)
        for result in succeeded:
            if success := alert.success_alert(result):
                await self._raise(success, held=result.has_followers)

    async def _failed(self, result: Result, health: Health) -> None:
        failure = alert.failure_alert(result, health)
        # A note may be a repeat, of a failure that was told of and has been made good since.
        overtaken = alert.overtaken_alert(result, health)
        if overtaken and not await self._alerts.told_of_failing(result.job, result.at):
            failure = overtaken
        if failure:
            recent = await self._alerts.count_since(
                result.job, AlertEvent.FAILURE, self._clock.date() - alert.HOUR
            )
            if recent < alert.MOST_FAILURE_ALERTS_AN_HOUR:
                await self._raise(failure)

    async def _succeeded(self, result: Result, health: Health) -> None:
        if result.state is RunState.SKIPPED and is_failing(health):
            return  # Having nothing to do ends its lateness, and shows nothing about its failure.
        if recovery := alert.recovery_alert(result, health):
            bad_news = alert.bad_news(result.spec, health, self._clock.date())
            if bad_news is None or await self._alerts.any_of(bad_news, result.job):
                await self._raise(recovery, held=result.has_followers)

    async def _raise(self, new: Alert, *, held: bool = False) -> None:
        await self._alerts.add(new, self._clock.date(), held=held)
        self._events.tell(Event.ALERT_RAISED)
