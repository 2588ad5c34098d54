"""A job for the tests of pipelines, which files in the cluster's folder steer."""

import asyncio
from pathlib import Path

import cronce
from tests.support.ledger import write
from tests.support.waiting import wait_for


def step(cluster, after=None, **keys):
    call = {"call": f"{__name__}:run", "args": {"ledger": str(cluster.ledger.path)}}
    return call | ({"after": after} if after else {}) | keys


def diamond(cluster, **of_the_join):
    jobs = {"root": step(cluster), "left": step(cluster, "root"), "right": step(cluster, "root")}
    return jobs | {"join": step(cluster, ["left", "right"], **of_the_join)}


async def run(ctx, ledger):
    """It waits while `JOB.hold` exists, and then obeys `JOB.fail` and `JOB.skip`."""
    write(ledger, "start", ctx)
    while Path(f"{ctx.job}.hold").exists():
        await asyncio.sleep(0.005)
    write(ledger, "end", ctx)
    if Path(f"{ctx.job}.fail").exists():
        raise RuntimeError(f"failing as asked, at {ctx.item}")
    if Path(f"{ctx.job}.skip").exists():
        raise cronce.Skip("nothing new")
    return {"by": ctx.run_id, "told": {job: parent.result for job, parent in ctx.parents.items()}}


def steer(cluster, *names):
    """Only these files are left."""
    for name in names:
        (cluster.folder / name).touch()
    for file in list(cluster.folder.iterdir()):
        if file.suffix in (".hold", ".fail", ".skip") and file.name not in names:
            file.unlink()


def settle(cluster, timeout=60):
    def is_settled():
        db = cluster.db
        return not (
            db.tasks.find_one({"state": {"$nin": ["done", "set_aside"]}})
            or db.job_locks.find_one({"status": {"$ne": "idle"}})
            or db.pipelines.find_one({"check_at": {"$exists": True}})
        )

    wait_for(lambda: is_settled() and is_settled(), timeout, what="all pipelines to end")


def fates(cluster, job):
    records = sorted(cluster.runs(job, is_item=False), key=lambda run: run["recorded_at"])
    return [run["reason"] if run["state"] == "skipped" else run["state"] for run in records]
