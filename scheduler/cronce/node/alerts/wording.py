"""The title and the body of an alert."""

from cronce.config.job import Job
from cronce.model.alert import Alert, AlertEvent
from cronce.model.run import Run, RunState
from cronce.text import duration, iso, printable

_OUTPUT_SHOWN = 1000
_GOOD_NEWS = {AlertEvent.RECOVERY: "has recovered", AlertEvent.SUCCESS: "succeeded"}
_FAILURES = {RunState.TIMED_OUT: "timed out", RunState.LOST: "was lost", RunState.MISSED: "missed a slot"}


def compose(job: Job, alert: Alert, run: Run | None) -> tuple[str, str]:
    lines = [job.keys.description] if job.keys.description else []
    if alert.event is AlertEvent.LATE:
        headline = "is late"
        last = f"Its last success was at {iso(alert.since)}." if alert.since else "It has never succeeded."
        lines.append(f"It should succeed every {duration(job.keys.expect_success_every or 0)}. {last}")
    else:
        headline = _GOOD_NEWS.get(alert.event) or _FAILURES.get(
            run.state if run else RunState.FAILED, "failed"
        )
        lines.append(f"Run: {alert.run_id}" if alert.run_id else "It has succeeded since the last alert.")
    if run:
        facts = {"Slot": iso(run.slot), "Node": run.node, "Reason": run.reason}
        lines += [f"{label}: {value}" for label, value in facts.items() if value]
    if alert.since and alert.event is not AlertEvent.LATE:
        lines.append(f"Failing since: {iso(alert.since)}")
    if run and run.output and alert.event is AlertEvent.FAILURE:
        lines += ["", "The end of its output:", (run.output.head + run.output.tail)[-_OUTPUT_SHOWN:]]
    return f"Cronce: {job.name} {headline}", printable("\n".join(lines))
