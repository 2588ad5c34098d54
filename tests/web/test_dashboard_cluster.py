"""The dashboard of a cluster that is in trouble, or large."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_for
from tests.web.serving import Site


def test_an_operator_logs_in_and_sees_drift_a_bad_configuration_and_a_killed_node(cluster, visit):
    jobs = {"long": {"command": "sleep 600", "run_on": ["big"]}}
    cluster.write(jobs)
    other_config = cluster.write_config({"jobs": jobs | {"extra": {"command": "true"}}}, "other.yaml")
    doomed = cluster.start("doomed", "--tag", "big", config=other_config, clock=180, wait=False)
    site = Site(cluster, "steady", token="secret")
    site.auth = ("tester", "secret")
    doomed.wait_until_ready()
    page = visit(site, "/nodes", http_credentials={"username": "night-shift", "password": "secret"})
    its_row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name="doomed"))
    expect(its_row).to_contain_text(re.compile(r"active.*big.*3m fast.*differs", re.DOTALL))
    cluster.write_config("jobs: {long: {comand: x}}", "other.yaml")
    expect(page.locator(".note")).to_contain_text(re.compile("doomed keeps its last good.*comand", re.DOTALL))

    site.do("/api/jobs/long/trigger")
    wait_for(lambda: cluster.runs("long", state="running"))
    doomed.kill()
    expect(its_row).to_contain_text(re.compile(r"gone.*1 run lost", re.DOTALL))
    expect(page.get_by_text("doomed died or lost its lease")).to_be_visible()
    page.goto("/timeline")
    expect(page.get_by_role("region", name="doomed").locator("rect")).to_have_class(["lost"])
    expect(page.get_by_role("region", name="steady")).to_contain_text("No runs")
    page.goto("/")
    expect(page.get_by_role("link", name="doomed gone, 1 run lost")).to_be_visible()

    page.get_by_role("button", name="Pause long").click()
    wait_for(lambda: "paused by night-shift" in site.read("/api/jobs/long/why")["why"])
    site.close()
    assert site.node.stop() == 0
    expect(page.get_by_role("alert")).to_contain_text("This node does not answer")
    page.get_by_role("button", name="Trigger long").click()
    expect(page.get_by_role("status")).to_contain_text("may or may not have happened")


@pytest.mark.slow
def test_ten_thousand_jobs_are_reached_by_search_and_paging(cluster, visit):
    cluster.write({f"job-{n:04}": {"command": "true"} for n in range(10_000)})
    site = Site(cluster)
    site.do("/api/pause-all")
    site.do("/api/jobs/job-7777/resume")
    page = visit(site)
    names = page.locator("tbody th")
    expect(names).to_have_text([f"job-{n:04}" for n in range(50)])
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("Page 2 of 200")).to_be_visible()
    expect(names.first).to_have_text("job-0050")
    page.get_by_role("searchbox").fill("JOB-999")
    expect(names).to_have_text([f"job-999{n}" for n in range(10)])
    page.goto("/?condition=ok")
    expect(names).to_have_text(["job-7777"])
    page.goto("/?condition=paused&page=999")
    expect(names.last).to_have_text("job-9999")
    assert len(site.get("/metrics").text.splitlines()) < 3000
    site.close()


@pytest.mark.slow
def test_a_crowded_timeline_keeps_long_runs_and_failures_in_sight(cluster, visit):
    quick = {f"quick-{n}": cluster.ledger.async_call() for n in range(12)}
    cluster.write(quick | {"long": {"command": "sleep 600"}, "worst": {"command": "false"}})
    site = Site(cluster)
    site.do("/api/jobs/long/trigger")
    wait_for(lambda: cluster.runs("long"))
    for name in quick:
        site.do(f"/api/jobs/{name}/enqueue", {"payloads": [*range(90)]})
    wait_for(lambda: cluster.db.runs.count_documents({"state": "succeeded"}) == 12 * 90, 120)
    site.run("worst")
    page = visit(site, "/timeline")
    expect(page.get_by_text("only as far as the newest 1,000 runs")).to_be_visible()
    expect(page.locator('[data-key="long"] rect')).to_have_class(["running"])
    expect(page.locator('[data-key="worst"] rect')).to_have_class(["failed"])
    expect(page.get_by_role("region", name="a").locator(".track")).to_have_count(10)
    expect(page.locator(".track").last).to_contain_text("other jobs")
    site.close()
