"""The graph, the grid and the list of pipelines, on a real node in a real Chromium."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from playwright.sync_api import expect

from cronce import Client
from tests.support.waiting import wait_for
from tests.web.serving import Site

TOKEN, READ_TOKEN = "a-token-that-may-change", "a-token-that-only-reads"
TRUE = {"command": "true"}
YEARLY = TRUE | {"schedule": "0 0 1 1 *"}
MARKUP, ODD = "<b id=markup>", "odd: é"
LONG = "a-very-long-name-" * 7


def diamond(name, right):
    return {
        name: TRUE,
        f"{name}-left": TRUE | {"after": name},
        f"{name}-right": {"command": right, "after": name},
        f"{name}-join": TRUE | {"after": [f"{name}-left", f"{name}-right"]},
        f"{name}-load": TRUE | {"after": f"{name}-join"},
    }


JOBS = {
    **diamond("gem", "test -e mended"),
    "gem-rescue": TRUE | {"after": "gem-left", "when": "failure"},
    **diamond("flawed", "false"),
    "brief": TRUE,
    "brief-end": {"command": "false", "after": "brief"},
    "held": TRUE,
    "held-items": {"after": "held", "for_each": ["a", "b"], "command": 'test "$CRONCE_ITEM" = a'},
    "held-end": TRUE | {"after": "held-items"},
    "orders": YEARLY,
    "refunds": YEARLY,
    "merge": TRUE | {"after": ["orders", "refunds"]},
    "absent": TRUE | {"schedule": "0 0 1 1 *", "catchup": "none"},
    "absent-end": TRUE | {"after": "absent"},
    "halted": TRUE | {"schedule": "0 0 1 1 *", "catchup": "none"},
    "halted-end": TRUE | {"after": "halted"},
    "lapsed": TRUE | {"schedule": "0 0 1 1 *", "catchup": "none"},
    "punctual": YEARLY | {"command": "false", "catchup": "all", "catchup_window": "2000d"},
    "reunion": TRUE | {"after": ["lapsed", "punctual"]},
    "busy": TRUE,
    "busy-end": TRUE | {"after": "busy"},
    "keyed": TRUE,
    "keyed-end": TRUE | {"after": "keyed"},
    "old": TRUE,
    "old-middle": {"command": "false", "after": "old"},
    "old-side": TRUE | {"after": "old"},
    "old-join": TRUE | {"after": ["old-middle", "old-side"]},
    ODD: TRUE,
    LONG: TRUE | {"after": ODD},
    "alone": TRUE,
    "wide": TRUE,
    **{f"wide-{n}": {"after": "wide", "command": "false" if n == 68 else "true"} for n in range(70)},
}


@pytest.fixture(scope="module")
def site(shared_cluster):
    shared_cluster.allow_new_features()
    shared_cluster.write(JOBS)
    with Site(shared_cluster, token=TOKEN, read_token=READ_TOKEN) as site:
        site.headers["Authorization"] = f"Bearer {TOKEN}"
        yield site


@pytest.fixture(scope="module")
def client(site, shared_cluster):
    with Client(shared_cluster.uri) as client:
        yield client


@pytest.fixture
def look(site, visit):
    def look(path, token=TOKEN, **options):
        return visit(site, path, extra_http_headers={"Authorization": f"Bearer {token}"}, **options)

    return look


def run_through(client, job):
    task = client.trigger(job)
    client.wait(task, followers=True, timeout=60)
    return task


def box(page, job):
    return page.locator(f'.graph [data-key="{job}"]')


def expect_graph(page, states):
    for job, state in states.items():
        expect(box(page, job).locator(".state")).to_have_text(re.compile(rf"^\S {state}$"))


def cells(page, job):
    return page.locator(f'.grid tr[data-key="{job}"] td .mark')


def heads(page):
    return page.locator(".grid thead .mark")


def marks(*states):
    return [f"mark {state}" for state in states]


def test_a_failed_step_is_retried_from_the_graph_until_the_join_has_run(client, shared_cluster, look):
    run_through(client, "gem")
    page = look("/pipelines/gem-load")
    before = {"gem-right": "failed", "gem-join": "skipped", "gem-load": "not reached"}
    expect_graph(page, {"gem-left": "succeeded", "gem-rescue": "not reached"} | before)
    expect(heads(page)).to_have_class(marks("failed"))
    steps = page.get_by_role("table", name="Steps")
    expect(steps.locator('[data-key="gem-right"]')).to_contain_text("exit code 1")
    expect(steps.locator('[data-key="gem-rescue"]')).to_contain_text("on failure, and gem-left succeeded")
    expect(page.locator("main").get_by_role("button")).to_have_count(2)

    (shared_cluster.folder / "mended").touch()
    client.pause("gem-right")
    box(page, "gem-right").get_by_role("button", name="Retry gem-right").click()
    expect_graph(page, {"gem-right": "waiting", "gem-join": "not yet", "gem-load": "not yet"})
    expect(steps).to_contain_text("its job is paused; attempt 1 failed: exit code 1")
    client.resume("gem-right")
    expect_graph(page, dict.fromkeys(before, "succeeded"))
    expect(heads(page)).to_have_class(marks("succeeded"))
    assert len(shared_cluster.runs("gem-left")) == 1

    cells(page, "gem-right").click()
    expect(page).to_have_url(re.compile(r"/runs/after-\w+\.2$"))
    expect(page.locator(".step[aria-current] .job")).to_have_text("gem-right")


def test_the_read_token_sees_the_failure_and_no_button(client, look):
    run_through(client, "flawed")
    page = look("/pipelines/flawed", READ_TOKEN)
    expect_graph(page, {"flawed-right": "failed"})
    assert page.locator("main button").count() == 0

    page.goto("/pipelines")
    expect(page.locator('tr[data-key="flawed"]')).to_contain_text("failed at flawed-right")
    expect(page.locator('tr[data-key="alone"]')).to_have_count(0)
    page.locator('tr[data-key="flawed"] .outcomes a').click()
    expect_graph(page, {"flawed-join": "skipped"})


def test_a_newer_run_takes_neither_the_button_nor_the_column_under_the_pointer(client, look):
    run_through(client, "brief")
    page = look("/pipelines/brief")
    button = box(page, "brief-end").get_by_role("button")
    aimed_at = button.get_attribute("data-post")
    button.hover()
    run_through(client, "brief")
    for _ in range(2):  # Once the second is asked for, the first has been shown.
        button.hover()
        with page.expect_response(page.url):
            pass
    assert (button.get_attribute("data-post"), heads(page).count()) == (aimed_at, 1)

    page.locator("h1").hover()
    expect(heads(page)).to_have_count(2)
    expect(button).not_to_have_attribute("data-post", aimed_at)
    heads(page).first.click()
    expect(button).to_have_attribute("data-post", aimed_at)
    expect(page.locator(".grid thead th").nth(1)).to_have_attribute("aria-current", "true")


def test_a_step_that_waits_a_fan_out_and_a_start_in_the_middle(client, look):
    client.pause("held-items")
    task = client.trigger("held")
    page = look(f"/pipelines/held?run={task}")
    expect_graph(page, {"held": "succeeded", "held-items": "waiting", "held-end": "not yet"})
    expect(box(page, "held-items").get_by_role("link")).to_have_attribute(
        "href", re.compile("^/tasks/after-")
    )
    client.resume("held-items")
    client.wait(task, followers=True, timeout=60)
    run_through(client, "held-end")
    page.reload()
    expect_graph(page, {"held-items": "failed", "held-end": "not reached"})
    expect(box(page, "held-items").get_by_role("button")).to_be_visible()
    expect(cells(page, "held")).to_have_class(marks("succeeded", "not_run"))
    expect(cells(page, "held-end")).to_have_class(marks("not_reached", "succeeded"))


def test_roots_that_join_by_slot_share_a_column_and_a_backfill_supersedes(client, look):
    first, last = datetime(2021, 1, 1, tzinfo=UTC), datetime(2022, 1, 1, tzinfo=UTC)
    run_through(client, "orders")
    client.backfill("refunds", first, last, followers=True)
    client.backfill("orders", first, first, followers=True)
    page = look("/pipelines/merge")
    expect(page.locator(".grid tbody th")).to_have_text(["orders", "refunds", "merge"])
    expect(page.locator(".grid thead a")).to_contain_text(["backfill", "backfill", "trigger"])
    expect(cells(page, "refunds")).to_have_class(marks("succeeded", "succeeded", "not_run"))
    expect(cells(page, "merge")).to_have_class(marks("succeeded", "succeeded", "skipped"))
    expect(page.locator('.grid [data-key="orders"] td a').first).to_have_attribute(
        "href", "/runs/orders@20210101T000000Z.2"
    )


def miss_three_years(client, cluster, job, *beside):
    first = datetime(datetime.now(UTC).year - 3, 1, 1, tzinfo=UTC)
    cluster.db.job_locks.update_many({"_id": {"$in": [job, *beside]}}, {"$set": {"next_slot": first}})
    client.pause("alone")  # A change wakes the node, which otherwise looks for due slots only now and then.
    client.resume("alone")
    return wait_for(lambda: cluster.runs(job, state="missed"))[0], first


def test_slots_that_were_missed_are_no_success(client, shared_cluster, look):
    stretch, first = miss_three_years(client, shared_cluster, "absent")
    page = look("/pipelines/absent")
    expect(heads(page).first).to_have_class("mark missed")
    expect(page.locator(".grid thead a").first).to_contain_text(re.compile(r"\u00d7 [34]"))
    expect(cells(page, "absent-end").first).to_have_class("mark not_reached")

    client.backfill("absent", first, first, followers=True)
    expect(heads(page).first).to_have_class("mark succeeded")
    expect(heads(page).nth(1)).to_have_class("mark missed")
    page.locator(".grid thead a").nth(1).click()
    expect_graph(page, {"absent": "missed", "absent-end": "not reached"})
    page = look(f"/runs/{stretch['_id']}")
    expect_graph(page, {"absent": "missed", "absent-end": "not reached"})
    expect(page.get_by_role("main")).not_to_contain_text("A later attempt")
    page.get_by_role("link", name="the runs of these slots").click()
    expect(page.locator("tbody .badge")).to_contain_text(["succeeded", "missed"])


def test_a_backfill_that_waits_or_is_cancelled_has_a_column_beside_the_stretch(
    site, client, shared_cluster, look
):
    _, first = miss_three_years(client, shared_cluster, "halted")
    client.pause("halted")
    (task,) = site.do("/api/jobs/halted/backfill", dict.fromkeys(("from", "to"), first.isoformat()))[
        "task_ids"
    ]
    page = look("/pipelines/halted")
    columns = page.locator(".grid thead a")
    expect(cells(page, "halted").first).to_have_class("mark waiting")
    expect(columns.first).not_to_contain_text("\u00d7")
    expect(heads(page).nth(1)).to_have_class("mark missed")
    client.cancel(task)
    for column, state in enumerate(["cancelled", "missed"]):
        expect(heads(page).nth(column)).to_have_class(f"mark {state}")
        columns.nth(column).click()
        expect_graph(page, {"halted": state})
    strip = look("/pipelines").locator('[data-key="halted"] .outcomes .mark')
    expect(strip.first).to_have_class("mark cancelled")
    expect(strip.nth(1)).to_have_class("mark missed")


def test_a_stretch_of_one_root_does_not_hide_how_another_ended(client, shared_cluster, look):
    stretch, first = miss_three_years(client, shared_cluster, "lapsed", "punctual")
    wait_for(lambda: len(shared_cluster.runs("punctual", state="failed")) >= 3)
    page = look("/pipelines/reunion")
    column = page.locator(f'.grid thead a:has(time[datetime^="{first.year}"])')
    expect(column).to_have_count(1)
    column.click()
    for shown in (page, look(f"/runs/{stretch['_id']}")):
        expect_graph(shown, {"lapsed": "missed", "punctual": "failed"})


def test_each_firing_has_a_column_of_its_own(client, shared_cluster, look):
    at = datetime.now(UTC) + timedelta(seconds=0.5)
    client.schedule_many("keyed", [{"key": key, "at": at} for key in (MARKUP, "other")])
    wait_for(lambda: len(shared_cluster.runs("keyed-end", state="succeeded")) == 2)
    (marked,) = shared_cluster.runs("keyed", key=MARKUP)
    page = look(f"/pipelines/keyed?run={marked['_id']}")
    expect(cells(page, "keyed-end")).to_have_class(marks("succeeded", "succeeded"))
    expect(page.locator("h2").first).to_contain_text(f"firing of keyed · key {MARKUP}")


def test_paging_reaches_every_run_once_also_of_one_millisecond(site, shared_cluster):
    at = datetime.now(UTC) - timedelta(days=1)
    works = [f"task{number:03}" for number in range(120)]
    records = [(f"{work}.1", at + timedelta(seconds=n // 50)) for n, work in enumerate(works)]
    records.append((f"{works[0]}.2", at + timedelta(hours=1)))
    shared_cluster.db.runs.insert_many(
        {"_id": name, "job": "busy", "kind": "message", "state": "failed", "attempt": int(name[-1])}
        | {"slot": at, "recorded_at": recorded_at, "is_item": False}
        for name, recorded_at in records
    )
    path, pages = "/pipelines/busy", []
    while path:
        text = site.get(path).raise_for_status().text
        pages.append(re.findall(r'<th scope="col" data-key="(task\d+)"', text))
        older = re.search(r'rel="next" href="(.*?)"', text)
        path = older and unescape(older[1])
    assert pages[0] == [works[0], *works[-13:]]
    assert sorted(work for page in pages for work in page) == works


@pytest.mark.parametrize("width", [360, 1280])
def test_a_pipeline_that_never_ran_is_drawn_and_its_names_fit(site, look, width):
    page = look("/pipelines", viewport={"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.get_by_role("rowheader").get_by_role("link", name=ODD).click()
    expect_graph(page, {ODD: "not run", LONG: "not run"})
    expect(page.locator(".empty")).to_contain_text("no run of this pipeline")
    expect(box(page, LONG).locator(".step")).to_have_attribute("title", f"{LONG}: not run")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_on_a_phone_the_graph_and_the_grid_scroll_inside_their_cards(client, look):
    for _ in range(4):
        run_through(client, "brief")
    page = look("/pipelines/brief", viewport={"width": 360, "height": 1200})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (
        page.locator(".sideways").evaluate_all("all => all.map(e => e.scrollWidth > e.clientWidth)")
        == [True] * 2
    )
    expect(heads(page).last).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/pipelines/alone", 200, "is in no pipeline"),
        ("/pipelines/nothing", 404, "is no job"),
        ("/pipelines/gem?run=nothing.1", 404, "is no run"),
        ("/pipelines/gem?before=yesterday", 400, "must begin with a time"),
        ("/pipelines?page=999", 200, "Latest run"),
    ],
)
def test_an_address_that_leads_nowhere_says_why(site, path, status, said):
    answer = site.get(path)
    assert (answer.status_code, said in answer.text) == (status, True)


def test_of_a_wide_pipeline_the_failure_is_drawn_and_the_rest_is_counted(client, look):
    run_through(client, "wide")
    page = look("/pipelines/wide")
    expect_graph(page, {"wide-68": "failed"})
    expect(page.locator(".graph")).to_contain_text("Not drawn: 58 more jobs (58 succeeded)")
    expect(page.locator(".grid")).to_contain_text("13 of the 71 jobs")


def test_with_no_pipeline_the_list_says_how_to_make_one(cluster):
    cluster.write({"alone": TRUE})
    with Site(cluster) as site:
        assert "after: extract" in site.get("/pipelines").text


def test_a_run_of_another_pipeline_is_refused(site):
    answer = site.get("/pipelines/gem", params={"run": site.run("alone")["run_id"]})
    assert (answer.status_code, "is not of the pipeline" in answer.text) == (404, True)


def test_a_job_that_was_removed_keeps_its_failure(client, shared_cluster, look):
    run_through(client, "old")
    shared_cluster.write(
        {job: keys for job, keys in JOBS.items() if job != "old-middle"}
        | {"old-join": TRUE | {"after": "old-side"}}
    )
    wait_for(lambda: shared_cluster.lock("old-join")["spec"]["after"] == "old-side")
    page = look("/pipelines/old")
    expect(page.locator('.grid [data-key="old-middle"]')).to_contain_text("no node declares it")
    shared_cluster.cli("forget", "old-middle")
    page.reload()
    expect(page.locator('.grid [data-key="old-middle"]')).to_contain_text("no longer in it")
    expect_graph(page, {"old-middle": "failed", "old-join": "skipped"})
    assert page.locator("main button").count() == 0
