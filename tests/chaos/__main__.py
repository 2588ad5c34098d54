"""Five nodes on a three-member replica set, under random faults. Exits 1 if a promise was broken."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from bson import json_util

from tests.chaos.checker import Evidence, violations
from tests.chaos.storm import Storm, storm_over
from tests.support import servers
from tests.support.cluster import Cluster

_EXAMPLES = 5


def what_happened(storm: Storm, evidence: Evidence) -> dict[str, int]:
    states: Counter[str] = Counter()
    for record in evidence.history:
        in_time = evidence.began < record["slot"].timestamp() <= evidence.ended
        if in_time and record["kind"] == "slot" and record["attempt"] <= 1:
            states[record["state"]] += record["count"]
    return {
        "seconds": round(evidence.ended - evidence.began),
        "faults": storm.struck.total(),
        **{f"  {name.replace('_', ' ')}": times for name, times in sorted(storm.struck.items())},
        "slots": sum(len(evidence.slots(job)) for job in evidence.scheduled),
        **{f"  {state}": slots for state, slots in states.most_common()},
        "messages": len(evidence.acknowledged),
        "fan-outs": sum("failed" in record for record in evidence.history),
        "tasks set aside, out of attempts": len(evidence.set_aside),
        "starts in the ledger": len(evidence.spans),
    }


def keep(cluster: Cluster) -> Path:
    folder = Path(shutil.copytree(cluster.folder, tempfile.mkdtemp(prefix="chaos-"), dirs_exist_ok=True))
    for name in ("runs", "job_locks", "tasks"):
        with (folder / f"{name}.jsonl").open("w") as file:
            file.writelines(f"{json_util.dumps(document)}\n" for document in cluster.db[name].find())
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="for how long faults strike")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--burst", type=int, default=200, help="jobs that are due together every 5 s")
    given = parser.parse_args()
    with (
        servers.three_members() as server,
        Cluster(server, fork=False) as cluster,
        storm_over(cluster, given.seed, burst=given.burst) as storm,
    ):
        storm.rage(given.seconds, say=partial(print, file=sys.stderr))
        evidence = storm.calm_down()
        broken = violations(evidence) | {"tracebacks": storm.tracebacks()}
        for name, figure in what_happened(storm, evidence).items():
            print(f"{name:40}{figure:8,}")
        print()
        for name, found in broken.items():
            print(f"{name:40}{len(found):8,}", *found[:_EXAMPLES], sep="\n    ")
        if any(broken.values()):
            print(f"The ledger, the logs and the documents are in {keep(cluster)}")
    return int(any(broken.values()))


if __name__ == "__main__":
    sys.exit(main())
