"""The dashboard of a cluster that is in trouble, or large."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import servers
from tests.support.waiting import wait_for
from tests.web.browsing import follow, log_in, press, row, staged, until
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


def test_one_mistake_on_three_nodes_is_shown_once(cluster, visit):
    files = [cluster.write_config({"jobs": {"job": {"command": "true"}}}, f"{n}/jobs.yaml") for n in "abc"]
    others = [
        cluster.start(name, config=file, wait=False) for name, file in zip("bc", files[1:], strict=True)
    ]
    site = Site(cluster, "a", config=files[0])
    for node in others:
        node.wait_until_ready()
    for name in "abc":
        cluster.write_config("jobs: {job: {comand: x}}", f"{name}/jobs.yaml")
    page = visit(site, "/nodes")
    expect(page.get_by_text("reload failed")).to_have_count(3)
    expect(page.locator(".note")).to_have_text([re.compile("^[abc], [abc], [abc] keep their.*comand", re.S)])
    cluster.write_config("jobs: {job: {command: x, retrys: 1}}", "c/jobs.yaml")
    expect(page.locator(".note")).to_have_count(2)
    site.close()


def test_a_nodes_runs_are_counted_as_it_drains_and_when_it_dies(cluster, visit):
    # With so long a lease, the count in its renewals is many seconds old.
    cluster.write({"work": {"command": until("end-$CRONCE_PAYLOAD"), "run_on": ["big"]}}, lease="5m")
    worker, site = cluster.start("worker", "--tag", "big", wait=False), Site(cluster, "steady")
    worker.wait_until_ready()
    page = visit(site, "/nodes")
    its_row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name="worker"))
    site.do("/api/jobs/work/enqueue", {"payloads": [1, 2, 3]})
    expect(its_row).to_contain_text("3 of 64")
    press(page, "Drain worker")
    press(page, "Drain")
    expect(its_row).to_contain_text("draining")
    (cluster.folder / "end-1").touch()
    wait_for(lambda: cluster.db.tasks.count_documents({"state": "done"}))
    page.reload()
    assert "2 of 64" in its_row.text_content()
    worker.kill()
    follow(page, "2 runs lost with it.")
    expect(page.locator("tbody .badge")).to_have_text(["lost"] * 2)
    site.close()


@pytest.mark.slow
def test_an_overloaded_node_is_explained(cluster, visit):
    job = cluster.ledger.async_call(seconds=0.5) | {"every": "1s"}
    cluster.write({f"job-{n}": job for n in range(150)}, max_running_per_node=10, lease="10s")
    site = Site(cluster)
    page = visit(site)
    expect(page.locator(".note")).to_contain_text("More slots are due than a can start")
    follow(page, "slots are missed")
    expect(page.locator("tbody .badge").first).to_contain_text("missed")
    site.close()


def test_behind_a_proxy_a_page_outlasts_a_failover_and_is_not_live_while_mongodb_is_away(visit, tmp_path):
    jobs = {"talker": {"command": f"echo before; {until('go-on')}; echo after"}, "other": {"command": "true"}}
    config = {"jobs": jobs, "cluster": {"lease": "2m"}}
    with servers.three_members() as server, staged(server, config, tmp_path, proxied=True) as stage:
        page = log_in(visit, stage, f"/tasks/{stage.trigger('talker')}")
        expect(page.locator("#output")).to_have_text("before")
        old = server.step_down()
        wait_for(lambda: server.primary() is not old)
        stage.touch("go-on")
        expect(page.locator("#output")).to_have_text("before after")
        expect(page.locator("h1 .badge")).to_have_text("succeeded")

        def dot(page):
            return page.evaluate("getComputedStyle(live, '::before').backgroundColor")

        expect(page.locator("#live")).to_have_text("Live")
        green = dot(page)
        server.freeze()
        try:
            expect(page.get_by_role("alert")).to_contain_text(re.compile("Not updated since.*MongoDB"))
            assert (page.locator("#live").text_content(), dot(page) == green) == ("Not live", False)
            assert page.goto(f"{stage.url}/").status == 503
            assert (page.locator("#live").text_content(), dot(page) == green) == ("Not live", False)
        finally:
            server.thaw()
        expect(row(page, "other")).to_be_visible()
        expect(page.locator("#live")).to_have_text("Live")
        server.wait_until_healthy()
        press(page, "Trigger other")
        expect(row(page, "other")).to_contain_text("succeeded")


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
    bars = "all => all.map(bar => bar.getAttribute('href'))"
    shown = set(page.locator("svg a").evaluate_all(bars))
    with page.expect_navigation():
        follow(page, "Earlier")
    assert len(shown | set(page.locator("svg a").evaluate_all(bars))) == 12 * 90 + 2
    site.close()
