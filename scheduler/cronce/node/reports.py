"""What a node says about its runs: a line each, or one line for a crowd."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from cronce.node.log import logger
from cronce.node.state import NodeState
from cronce.store.claims import Claim
from cronce.store.connection import Doc
from cronce.text import counted, duration, iso

_CROWD = 16


def started(node: NodeState, claims: Sequence[Claim]) -> None:
    if len(claims) > _CROWD and not logger.isEnabledFor(logging.DEBUG):
        return node.log.say("started_many", f"{counted(len(claims), 'run')} started", count=len(claims))
    for claim in claims:
        attempt = claim.details["attempt"]
        what = f"slot {iso(claim.slot)}" if claim.kind == "slot" else claim.kind
        message = f"{claim.job} started ({what}{f', attempt {attempt}' if attempt > 1 else ''})"
        node.log.say("started", message, job=claim.job, run_id=claim.run_id, slot=iso(claim.slot))


def ended(node: NodeState, attempts: Sequence[tuple[Claim, Doc]], retrying: Mapping[Claim, float]) -> None:
    attempts = [(claim, ending) for claim, ending in attempts if ending["state"] != "running"]
    for observer in node.observers:
        for claim, ending in attempts:
            observer(claim, ending)
    counts = Counter(ending["state"] for _, ending in attempts)
    if counts["succeeded"] > _CROWD and not logger.isEnabledFor(logging.DEBUG):
        node.log.say("succeeded_many", f"{counts['succeeded']:,} runs succeeded", count=counts["succeeded"])
        attempts = [(claim, ending) for claim, ending in attempts if ending["state"] != "succeeded"]
    for claim, ending in attempts:
        state = ending["state"]
        message = f"{claim.job} {state.replace('_', ' ')}"
        if "started_at" in ending:
            message += f" after {duration((ending['finished_at'] - ending['started_at']).total_seconds())}"
        if ending.get("reason"):
            message += f": {ending['reason']}"
        if claim in retrying:
            message += f"; next attempt {f'in {duration(retrying[claim])}' if retrying[claim] else 'now'}"
        say = node.log.say if state in ("succeeded", "cancelled") else node.log.warn
        say(state, message, job=claim.job, run_id=claim.run_id)
