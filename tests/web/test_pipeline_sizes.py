"""The dashboard and the API on a server that allows 50 stages in a pipeline, as Atlas's free tier does."""

from datetime import UTC, datetime, timedelta

from cronce import Client
from tests.support.waiting import wait_for
from tests.web.serving import Site

JOBS = [f"job-{number:02}" for number in range(60)]
PAGES = ["/", "/?page=2", "/jobs/job-00", "/runs", "/timeline", "/nodes", "/queues", "/metrics", "/api/jobs"]


def stages(part) -> int:
    """Those of inner pipelines too."""
    if isinstance(part, dict):
        return len(part.get("pipeline", ())) + sum(map(stages, part.values()))
    return sum(map(stages, part)) if isinstance(part, list) else 0


def test_pipelines_stay_short_and_read_no_more_history_than_is_shown(cluster):
    cluster.write({job: {"command": "true", "run_on": "elsewhere"} for job in JOBS})
    with Site(cluster) as site, Client(cluster.uri) as client:
        wait_for(lambda: len(client.status()) == len(JOBS))
        start = datetime.now(UTC) - timedelta(days=2)
        cluster.db.runs.insert_many(
            {
                "_id": f"{job}@{age}.1",
                "run_id": f"{job}@{age}.1",
                "job": job,
                "state": "succeeded",
                "count": 1,
            }
            | {"attempt": 1, "kind": "slot", "node": "a", "is_item": age == 0}
            | dict.fromkeys(("reason", "exit_code", "item", "parent_run_id"))
            | dict.fromkeys(
                ("slot", "recorded_at", "started_at", "finished_at"), start - timedelta(minutes=age)
            )
            for age in range(100)
            for job in JOBS
        )
        cluster.db.command("profile", 2, filter={"command.aggregate": {"$exists": True}})
        pages = {path: site.get(path).raise_for_status().text for path in PAGES}

    sent = list(cluster.db.system.profile.find())
    assert 0 < max(stages(one["command"]) for one in sent) <= 10
    assert not any("$truncated" in one["command"] for one in sent)
    assert 50 * 20 <= max(one.get("docsExamined", 0) for one in sent) <= 50 * 25
    for job, path in (("job-00", "/"), ("job-49", "/"), ("job-59", "/?page=2")):
        shown = {age: pages[path].find(f"{job}@{age}.1") for age in range(100)}
        assert sorted((age for age in shown if shown[age] >= 0), key=shown.get) == list(range(20, 0, -1))
