"""The title and the body of an alert."""

from collections.abc import Sequence

from cronce.config.job import Job
from cronce.model.alert import Alert, AlertEvent
from cronce.model.claim import Item
from cronce.model.run import Run, RunState
from cronce.text import duration, iso, printable

ITEMS_SHOWN = 10
_OUTPUT_SHOWN, _ITEM_SHOWN, _CAUSE_SHOWN = 1000, 80, 200
_GOOD_NEWS = {AlertEvent.RECOVERY: "has recovered", AlertEvent.SUCCESS: "succeeded"}
_FAILURES = {RunState.TIMED_OUT: "timed out", RunState.LOST: "was lost", RunState.MISSED: "missed a slot"}


def compose(
    job: Job,
    alert: Alert,
    run: Run | None,
    failed: Sequence[tuple[Item, Run | None]] = (),
    cancelled: int = 0,
) -> tuple[str, str]:
    """`failed` are some of a fan-out's items, with their last attempts. So many others were `cancelled`."""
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
        facts = {"Key": run.key, "Slot": iso(run.slot), "Node": run.node, "Reason": run.reason}
        lines += [f"{label}: {value}" for label, value in facts.items() if value]
    if alert.since and alert.event is not AlertEvent.LATE:
        lines.append(f"Failing since: {iso(alert.since)}")
    if run and failed:
        lines += ["", "Failed items:", *(_item_line(*each) for each in failed)]
        if (more := (run.failed or 0) - cancelled - len(failed)) > 0:
            lines.append(f"and {more:,} more")
    tells_output = job.keys.notify is None or job.keys.notify.output
    if run and run.output and tells_output and alert.event is AlertEvent.FAILURE:
        lines += ["", "The end of its output:", (run.output.head + run.output.tail)[-_OUTPUT_SHOWN:]]
    return f"Cronce: {job.name} {headline}", printable("\n".join(lines))


def _item_line(item: Item, last: Run | None) -> str:
    cause = (last.reason or last.state) if last else "its record has expired"
    return f"- {item.text[:_ITEM_SHOWN]}: {' '.join(cause.split())[:_CAUSE_SHOWN]}"
