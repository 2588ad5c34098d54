"""The promises, as checks on a cluster's history and on what its jobs wrote down."""

from datetime import datetime, timedelta
from itertools import pairwise

from tests.support.cluster import Cluster


def accounted_for(cluster: Cluster, job: str, every: int = 1) -> list:
    """Each slot of an interval job that history has, as often as it has it. Later attempts do not count."""
    return sorted(
        run["slot"] + timedelta(seconds=n * every)
        for run in cluster.runs(job, attempt={"$lte": 1})
        for n in range(run["count"])
    )


def assert_unbroken(slots: list, every: int = 1) -> None:
    __tracebackhide__ = True
    assert slots
    assert [pair for pair in pairwise(slots) if pair[1] - pair[0] != timedelta(seconds=every)] == []


def backdate(cluster: Cluster, job: str, seconds: int) -> datetime:
    """With no node running: make it look as if all had stopped this much earlier. The first slot owed."""
    lock = cluster.lock(job)
    times = {key: at - timedelta(seconds=seconds) for key, at in lock.items() if isinstance(at, datetime)}
    cluster.db.job_locks.update_one({"_id": job}, {"$set": times, "$unset": {"passed": ""}})
    cluster.db.runs.delete_many({"job": job})
    cluster.ledger.forget(job)
    return times["next_slot"]


def assert_promises_kept(cluster: Cluster, *jobs: str, every: int = 1, may_overlap: bool = False) -> None:
    """For interval jobs. Nodes may still be running: what a lock holds or owes counts as history."""
    for job in jobs:
        starts = cluster.ledger.starts(job)
        lock = cluster.lock(job)
        runs = {run["run_id"]: run for run in cluster.runs(job)}
        for record in lock.get("owed", ()):
            run_id = f"{job}@{record['slot']:%Y%m%dT%H%M%SZ}.0"
            if record["count"] > runs.get(run_id, {"count": 0})["count"]:
                runs[run_id] = record | {"run_id": run_id, "attempt": 0}
        firsts = [run for run in runs.values() if run["attempt"] <= 1]
        slots = [run["slot"] + timedelta(seconds=n * every) for run in firsts for n in range(run["count"])]
        if "run" in lock and not any(run["slot"] == lock["slot"] and run["attempt"] for run in firsts):
            slots.append(lock["slot"])
        slots = sorted(slot for slot in slots if slot <= lock["cursor"])

        assert_unbroken(slots, every)
        assert slots[-1] == lock["cursor"]
        assert cluster.ledger.doubles(job) == []
        assert may_overlap or cluster.ledger.overlaps(job) == []
        assert all(earlier.fence < later.fence for earlier, later in pairwise(starts))
        assert [start for start in starts if start.lateness < 0] == []
        assert [s for s in starts if s.run_id not in runs and s.fence != lock["version"]] == []
        unfinished = [run for run in runs.values() if run["state"] == "running"]
        assert [run for run in unfinished if run["fence"] < lock["version"]] == []
