"""A storm in figures."""

from collections import Counter

from tests.chaos import excuses, progress
from tests.chaos.evidence import Evidence, handed_back


def what_happened(evidence: Evidence) -> dict[str, int]:
    states: Counter[str] = Counter()
    for record in evidence.first_records():
        if evidence.began < record["slot"].timestamp() <= evidence.ended:
            states[record["state"]] += record["count"]
    slots = [slot for slot in progress.slots(evidence) if slot.owed]
    tasks = list(progress.tasks(evidence))
    reasons = [record.get("reason") or "" for record in evidence.history if record["state"] == "cancelled"]
    return {
        "seconds": round(evidence.ended - evidence.began),
        **{
            f"  {excuse}": round(sum(b - a for a, b in periods.within(evidence.began, evidence.ended)))
            for excuse, periods in excuses.for_everything(evidence.conditions).items()
        },
        "faults": evidence.struck.total(),
        **{f"  {name.replace('_', ' ')}": times for name, times in sorted(evidence.struck.items())},
        "slots": sum(len(evidence.slots(job)) for job in evidence.scheduled),
        **{f"  {state}": slots for state, slots in states.most_common()},
        "slots that were owed progress": len(slots),
        "  with no allowance for slow writes": sum(
            excuses.slowness(evidence.conditions, slot.due) == 1 for slot in slots
        ),
        "messages, items and followers": len(tasks),
        "  messages": len(evidence.acknowledged),
        "tasks that were owed progress": sum(task.owed for task in tasks),
        "fan-outs": sum("failed" in record for record in evidence.history),
        "tasks set aside, out of attempts": len(evidence.set_aside),
        "attempts handed back, with a record": sum(map(handed_back, evidence.history)),
        "runs cancelled by an edit": sum("definition" in reason for reason in reasons),
        "starts in the ledger": len(evidence.spans),
    }
