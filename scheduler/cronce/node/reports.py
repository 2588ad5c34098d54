"""What a node says about its runs: a line each, or one line for a crowd."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from cronce.model.app_schedule import AppSchedule, Damaged
from cronce.model.claim import Claim, Ended
from cronce.model.completion import Conclusion
from cronce.model.run import FINE, Ending, Kind, RunState
from cronce.node.log import Log, logger
from cronce.schedule.catchup import Pass
from cronce.text import counted, duration, iso, utc

_CROWD = 16


def started(log: Log, claims: Sequence[Claim]) -> None:
    if len(claims) > _CROWD and not logger.isEnabledFor(logging.DEBUG):
        return log.say("started_many", f"{counted(len(claims), 'run')} started", count=len(claims))
    for claim in claims:
        kind, number = claim.attempt.kind, claim.attempt.number
        what = f"slot {iso(claim.slot)}" if kind is Kind.SLOT else kind
        message = f"{claim.job} started ({what}{f', attempt {number}' if number > 1 else ''})"
        log.say("started", message, job=claim.job, run_id=claim.run_id, slot=iso(claim.slot))


def endings(attempts: Iterable[Ended]) -> list[tuple[Claim, Ending]]:
    ran = (each for each in attempts if not each.is_handed_back)
    return [(each.claim, each.outcome) for each in ran if isinstance(each.outcome, Ending)]


def ended(log: Log, attempts: Sequence[Ended], conclusions: Iterable[Conclusion]) -> None:
    _handed_back(log, [each for each in attempts if each.is_handed_back])
    told = endings(attempts)
    others = [(claim, ending) for claim, ending in told if ending.state is not RunState.SUCCEEDED]
    if (successes := len(told) - len(others)) > _CROWD and not logger.isEnabledFor(logging.DEBUG):
        log.say("succeeded_many", f"{successes:,} runs succeeded", count=successes)
        told = others
    delays = {each.claim: each.retry.delay for each in conclusions if each.retry}
    for claim, ending in told:
        message = f"{claim.job} {ending.state.replace('_', ' ')}"
        if ending.started_at:
            message += f" after {duration((ending.finished_at - ending.started_at).total_seconds())}"
        if ending.reason:
            message += f": {ending.reason}"
        if claim in delays:
            message += f"; next attempt {f'in {duration(delays[claim])}' if delays[claim] else 'now'}"
        say = log.say if ending.state in (*FINE, RunState.CANCELLED) else log.warn
        say(ending.state.value, message, job=claim.job, run_id=claim.run_id)


def _handed_back(log: Log, attempts: Sequence[Ended]) -> None:
    causes = Counter((a.claim.job, a.outcome.reason) for a in attempts if isinstance(a.outcome, Ending))
    for (job, cause), count in causes.items():
        log.warn("handed_back", f"{job}: {counted(count, 'run')} handed back; {cause}", job=job, count=count)


def passed(log: Log, job: str, passes: Iterable[Pass]) -> None:
    for span, state, reason in passes:
        message = f"{job}: {counted(span.size, 'slot')} {state}: {reason}"
        say = log.warn if state == RunState.MISSED else log.say
        say(state, message, job=job, slot=iso(utc(span.first)), count=span.size)


def passed_of_keys(log: Log, owing: Iterable[AppSchedule]) -> None:
    counts = Counter((each.job, record.state, record.reason) for each in owing for record in each.owed)
    for (job, state, reason), count in counts.items():
        say = log.warn if state is RunState.MISSED else log.say
        say(state, f"{job}: slots of {counted(count, 'schedule')} {state}: {reason}", job=job, count=count)


def damaged(log: Log, schedules: Sequence[Damaged]) -> None:
    for each in schedules[:_CROWD]:
        message = f"{each.job}: the schedule {each.key[:200]!r} is damaged, and does not fire: {each.problem}"
        log.warn("damaged_schedule", message, job=each.job)
