"""Finding what happened, and going on from there."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_for
from tests.web.browsing import follow, press, row

TRUE = {"command": "true"}
CONFIG = {
    "jobs": {
        "nightly": TRUE,
        "résumé": TRUE,
        "keyed": TRUE,
        "backlog": TRUE,
        "crowd": {"for_each": {"shards": 105}, "command": "false"},
        "parent": {"command": "echo '{\"rows\": 7}' > $CRONCE_RESULT"},
        "child": TRUE | {"after": "parent"},
        "patient": {"command": "false", "retries": 1, "retry_delay": "1h"},
        "rationed": TRUE | {"rate_limit": "2/h"},
        "report": TRUE,
        "wordy": {"command": "seq 50000", "output": {"keep": "1MB"}},
    }
}
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
NIGHT = TODAY - timedelta(days=3)


def ids(page, label="Runs"):
    return (
        page.get_by_role("table", name=label)
        .locator("tbody tr")
        .evaluate_all("all => all.map(row => row.dataset.key)")
    )


def every_page(page, label, onward):
    found = ids(page, label)
    while page.get_by_role("link", name=onward, exact=True).count():
        with page.expect_navigation():
            follow(page, onward)
        found += ids(page, label)
    return found


@pytest.fixture(scope="module")
def night(stage):
    """A run each minute from midnight, three days ago, on nodes that have gone since. Every 50th failed."""
    real = stage.cluster.db.runs.find_one({"_id": stage.run("nightly")["run_id"]}, {"task": False})
    records = []
    for minute in range(250):
        slot = NIGHT + timedelta(minutes=minute)
        name = f"nightly@{slot:%Y%m%dT%H%M%SZ}.1"
        times = dict.fromkeys(("slot", "recorded_at", "started_at"), slot)
        records.append(
            real | times | {"_id": name, "run_id": name, "finished_at": slot + timedelta(seconds=9)}
        )
        records[-1] |= {
            "kind": "slot",
            "node": f"old-{minute % 2}",
            "state": "succeeded" if minute % 50 else "failed",
        }
    stage.cluster.db.runs.insert_many(records)
    return [record["_id"] for record in records]


def test_runs_are_paged_to_the_end_and_back(stage, look, night):
    page = look("/runs?job=nightly")
    assert every_page(page, "Runs", "Older")[1:] == night[::-1]
    follow(page, "Newer")
    expect(row(page, night[150])).to_be_visible()
    assert "job=nightly" in page.url


def test_filters_are_typed_in_the_viewers_zone_and_their_address_means_the_same_to_all(stage, look, night):
    page = look("/runs", timezone_id="Asia/Tokyo")
    page.get_by_label("From, Asia/Tokyo").fill(f"{NIGHT:%Y-%m-%d}T09:40")
    page.get_by_label("Up to").fill(f"{NIGHT:%Y-%m-%d}T10:40")
    page.get_by_label("Node", exact=True).fill("old-0")
    press(page, "Filter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Runs on old-0")
    assert ids(page) == night[100:39:-2]
    follow(page, "Went wrong")
    expect(page.locator("tbody tr")).to_have_count(2)
    colleague = look(page.url.removeprefix(stage.url), timezone_id="America/Lima")
    assert ids(colleague) == [night[100], night[50]]
    expect(colleague.get_by_label("From, America/Lima")).to_have_value(
        f"{NIGHT - timedelta(days=1):%Y-%m-%d}T19:40"
    )

    follow(page, "As a timeline")
    expect(page.get_by_role("region", name="old-0").locator("rect")).to_have_class(["failed"] * 2)
    follow(page, "Earlier")
    expect(page.get_by_role("region", name="old-0").locator("a[href*='T000000Z']")).to_have_count(1)


def test_last_night_has_what_went_wrong_then_whenever_it_was_due(stage, look, night):
    page, real = (
        look("/runs?job=report", timezone_id="UTC"),
        stage.cluster.db.runs.find_one({"_id": night[0]}),
    )
    follow(page, "Last night")
    expect(page).to_have_url(re.compile("T18:00.*T09:00"))
    evening = datetime.fromisoformat(f"{page.get_by_label('From, UTC').input_value()}Z")
    began = {"long": evening - timedelta(hours=1), "belated": evening + timedelta(hours=2), "before": NIGHT}
    for name, start in began.items():
        times = {"slot": NIGHT, "recorded_at": start, "started_at": start, "lasted_under": 32768}
        own = {"_id": f"{name}.1", "job": "report", "node": "c", "finished_at": start + timedelta(hours=3)}
        stage.cluster.db.runs.insert_one(real | times | own)
    follow(page, "Went wrong")
    expect(page.get_by_role("rowheader").get_by_role("link")).to_have_text(["belated.1", "long.1"])


def test_a_mistake_in_a_filter_is_explained_beside_what_was_typed(stage, look):
    page = look("/runs")
    page.get_by_label("Job", exact=True).fill("nihgtly")
    press(page, "Filter")
    expect(page.locator("#problem")).to_contain_text("Did you mean 'nightly'?")
    expect(page.get_by_label("Job", exact=True)).to_have_value("nihgtly")
    for path in ("/runs", "/timeline", "/queues", "/audit"):
        for query in (
            "from=soon",
            "from=2027-01-02&to=2027-01-01",
            "window=1M",
            "page=%00",
            "to=now&timezone=Mars",
        ):
            answer = stage.site.get(f"{path}?{query}")
            assert (path, query, answer.status_code, 'aria-label="Filters"' in answer.text) == (
                path,
                query,
                400,
                True,
            )


def test_search_finds_a_run_a_waiting_task_and_a_name_without_its_accents(stage, look, night):
    (waiting,) = stage.enqueue("keyed", delay="1h")
    page = look()
    page.get_by_role("searchbox").fill("RESUME")
    expect(page.get_by_role("rowheader")).to_have_text(["résumé"])
    page.get_by_role("searchbox").fill(waiting)
    expect(page.get_by_role("link", name=waiting)).to_be_visible()
    page.get_by_role("searchbox").fill(f" {night[7]} ")
    expect(page.get_by_role("rowheader")).to_have_count(1)
    page.locator(f'a[title="{night[7]}"]').click()
    follow(page, "old-1")
    expect(page.get_by_role("heading", level=1)).to_have_text("old-1 gone")


def test_a_key_leads_to_its_runs(stage, look):
    first, _ = (stage.finish(task) for task in stage.enqueue("keyed", payloads=[1, 2], keys=["a&b #1", "c"]))
    page = look(f"/runs/{first['run_id']}")
    follow(page, "a&b #1")
    expect(page.get_by_label("Key")).to_have_value("a&b #1")
    assert ids(page) == [first["run_id"]]


def test_a_long_queue_is_paged_and_filtered(stage, look):
    tasks = stage.enqueue("backlog", payloads=[*range(120)], keys=[f"k{n}" for n in range(120)], delay="1h")
    page = look("/queues?job=backlog")
    assert every_page(page, "Tasks", "Next") == tasks
    page.get_by_label("Key").fill("k77")
    press(page, "Filter")
    expect(page.get_by_role("table", name="Tasks").locator("tbody tr")).to_have_count(1)
    assert ids(page, "Tasks") == [tasks[77]]


def test_all_failed_items_are_reached_and_each_says_how_to_retry_it(stage, look):
    run = stage.run("crowd")["run_id"]
    page = look(f"/runs/{run}")
    items = every_page(page, "Failed items", "Next")
    assert len(set(items)) == len(items) == 105
    follow(page, "All its items")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Items of")
    assert sorted(every_page(page, "Runs", "Older")) == sorted(items)

    page.goto(f"{stage.url}/runs/{items[0]}")
    expect(page.get_by_role("main")).to_contain_text(re.compile(f"set aside.*cronce retry {run}"))
    page.locator(".facts a[href*='/nodes/']").click()
    expect(page.get_by_role("table", name="Ended")).to_contain_text("crowd · item")
    page.goto(f"{stage.url}/queues?job=crowd&state=set_aside")
    expect(page.get_by_role("button", name="Retry set aside")).to_have_count(0)
    follow(page, "Retry it from its run")
    expect(page.get_by_role("button", name="Retry the failed items")).to_be_visible()


def test_a_run_shows_its_result_and_leads_to_its_follower_and_back(stage, look):
    parent = stage.run("parent")["run_id"]
    (child,) = wait_for(lambda: stage.runs("child", state="succeeded"))
    page = look(f"/runs/{parent}")
    expect(page.get_by_role("region", name="Result")).to_have_text('{"rows": 7}')
    page.locator(".facts").get_by_role("link", name="child").click()
    expect(page).to_have_url(f"{stage.url}/runs/{child['run_id']}")
    page.locator(f'.facts a[title="{parent}"]').click()
    expect(page).to_have_url(f"{stage.url}/runs/{parent}")


@pytest.mark.parametrize("asked_by", ["trigger", "enqueue"])
def test_a_task_between_attempts_shows_them_its_whole_payload_and_when_it_is_due(stage, look, asked_by):
    payload = {"rows": [f"row {n}" for n in range(2000)]}
    task = (
        stage.trigger("patient", payload)
        if asked_by == "trigger"
        else stage.enqueue("patient", payload=payload)[0]
    )
    page = look(f"/tasks/{task}")
    wait_for(lambda: [run for run in stage.runs("patient", state="failed") if task in run["run_id"]])
    wait_for(lambda: page.goto(f"{stage.url}/tasks/{task}") and "Attempts so far" in page.content())
    expect(page.get_by_role("table", name="Attempts")).to_contain_text("exit code 1")
    counts = row(look("/queues?job=patient"), "patient")
    expect(counts.locator("[data-label=Waiting], [data-label=Running]")).to_have_text(["1", "0"])
    expect(page.locator(".facts div").filter(has_text="Due")).to_contain_text(re.compile("in (59m|1h)"))
    assert json.loads(page.get_by_role("region", name="Payload").text_content()) == payload
    page.get_by_role("rowheader").get_by_role("link").click()
    expect(page.get_by_role("main")).to_contain_text("Another attempt is due")
    assert json.loads(page.get_by_role("region", name="Payload").text_content()) == payload
    press(page, "Cancel the attempt to come")
    press(page, "Yes, cancel it")
    assert stage.finish(task)["state"] == "cancelled"


def test_a_rate_limit_shows_how_much_is_used(stage, look):
    stage.enqueue("rationed", payloads=[1, 2, 3])
    page = look("/jobs/rationed")
    used_up = re.compile("2 of 2/h used; the next may start in (59m|1h)")
    expect(page.get_by_role("main")).to_contain_text(used_up)
    follow(page, "Its queue")
    expect(row(page, "rationed")).to_contain_text(used_up)


def test_a_jobs_schedules_are_paged_and_searched(stage, look):
    keys = [f"customer-{n:02}" for n in range(60)] + ["zoë"]
    entries = [{"key": key, "cron": "0 9 1 1 *", "timezone": "Asia/Tokyo"} for key in keys]
    stage.do("/api/jobs/report/schedule-many", {"schedules": entries})
    page = look("/jobs/report")
    follow(page, "Its schedules")
    expect(page.get_by_role("table")).to_contain_text("Asia/Tokyo")
    assert every_page(page, "Schedules", "Next") == [f"report/{key}" for key in keys]
    page.get_by_role("searchbox").fill("ZOE")
    expect(page.get_by_role("rowheader")).to_have_text(["zoë"])


def test_the_audit_says_who_pressed_what(stage, look):
    page = look("/jobs/résumé")
    press(page, "Pause résumé")
    expect(page.get_by_role("button", name="Resume résumé")).to_be_visible()
    follow(page, "Its audit")
    expect(page.locator("tbody b")).to_have_text(["pause", "define"])
    page.get_by_label("Action").select_option("pause")
    press(page, "Filter")
    expect(page.locator("tbody tr")).to_have_text([re.compile("night-shift.*dashboard.*pause", re.DOTALL)])


def test_large_output_says_what_is_left_out_and_is_downloaded_whole(stage, look):
    page = look(f"/runs/{stage.run('wordy')['run_id']}")
    expect(page.get_by_role("main")).to_contain_text("The download has all of it")
    expect(page.locator("#output")).to_contain_text("characters left out")
    with page.expect_download() as download:
        follow(page, "Download")
    assert download.value.path().read_text().split() == [str(n) for n in range(1, 50001)]
