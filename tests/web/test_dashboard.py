"""The dashboard of a real node, in a real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_for
from tests.web.browsing import press, row, until, updated
from tests.web.serving import Site

MARKUP = '</pre></td>"><img src=/nothing><script>window.ran = 1</script><b id="markup">{{ 7*7 }}'
NODE = "<i id=markup>a</i>"
TRUE = {"command": "true"}


JOBS = {
    "annual": TRUE
    | {"schedule": "30 2 1 1 *", "timezone": "Europe/Berlin", "description": "Closes the books"},
    "flaky": {"command": 'test "$CRONCE_PAYLOAD" = 1'},
    "talker": {
        "command": f"printf '\\033[32mfirst\\033[0m\\n1%%\\r99%%\\n'; {until('go-on')}; seq 200; sleep 600"
    },
    "second-try": {"command": 'test "$CRONCE_ATTEMPT" -gt 1'},
    "spread": {
        "for_each": ["quick", "bad", "slow"],
        "command": f"case $CRONCE_ITEM in bad) exit 4;; slow) {until('finish')};; esac",
    },
    "patient": {"command": "false", "retries": 1, "retry_delay": "1h"},
    "picky": {"command": "test -e mended"},
    "timed": {"command": 'sleep "$CRONCE_PAYLOAD"'},
    "markup: é": {"command": 'echo "$CRONCE_PAYLOAD"; false', "description": MARKUP},
    "zebra-1": TRUE,
    "zebra-2": TRUE,
    "zebra-3": TRUE,
    "a-very-long-name-" * 7: TRUE | {"description": "Unbroken" * 30},
}


@pytest.fixture(scope="module")
def site(shared_cluster):
    shared_cluster.write(JOBS)
    site = Site(shared_cluster, NODE)
    yield site
    site.close()


def test_a_job_shows_its_schedule_in_words_and_its_outcomes_as_they_come(site, visit):
    page = visit(site)
    expect(row(page, "annual")).to_contain_text(re.compile(r"in \d.*at 02:30.*January \(Europe/Berlin\)"))
    expect(row(page, "flaky")).to_contain_text("no runs yet")
    runs = [site.run("flaky", payload) for payload in (1, 1, 0)]
    expect(row(page, "flaky").locator(".strip a")).to_have_class(["succeeded", "succeeded", "failed"])
    expect(row(page, "flaky")).to_contain_text(f"idle, last on {NODE}")

    page.get_by_role("link", name="Failing").click()
    expect(row(page, "annual")).to_have_count(0)
    row(page, "flaky").locator(".strip .failed").click()
    expect(page.get_by_text(runs[-1]["run_id"])).to_be_visible()


def test_a_run_is_triggered_followed_live_and_cancelled(site, shared_cluster, visit):
    page = visit(site)
    press(page, "Trigger talker")
    expect(row(page, "talker")).to_contain_text(f"held by {NODE}")
    page.goto("/jobs/talker")
    page.get_by_role("rowheader").get_by_role("link").click()
    output = page.locator("#output")
    wait_for(lambda: output.text_content() == "first\n99%\n")
    page.evaluate("text = output.firstChild.firstChild; getSelection().setBaseAndExtent(text, 0, text, 5)")
    (shared_cluster.folder / "go-on").touch()
    expect(output).to_contain_text("199 200")
    assert page.evaluate("getSelection().toString()") == "first"
    assert page.evaluate(
        "output.scrollTop > 0 && output.scrollTop + output.clientHeight > output.scrollHeight - 2"
    )

    press(page, "Cancel this run")
    press(page, "Go back")
    assert "cancel" not in shared_cluster.lock("talker")
    press(page, "Cancel this run")
    press(page, "Yes, cancel it")
    expect(page.locator("h1 .badge")).to_have_text("cancelled")


def test_a_retry_waits_while_its_job_is_paused_and_then_turns_into_its_run(site, visit):
    page = visit(site, f"/runs/{site.run('second-try')['run_id']}")
    expect(page.locator(".note")).to_have_text("exit code 1")
    site.do("/api/jobs/second-try/pause")
    wait_for(lambda: site.read("/api/jobs/second-try")["status"] == "idle")
    press(page, "Retry this run")
    page.get_by_role("link", name="Follow the run").click()
    expect(page.locator(".note")).to_contain_text("second-try was paused by")
    site.do("/api/jobs/second-try/resume")
    expect(page.locator("h1 .badge")).to_have_text("succeeded")
    expect(page).to_have_url(re.compile(r"/runs/.*\.2$"))


def test_a_fan_out_shows_its_progress_and_its_failed_items(site, shared_cluster, visit):
    page = visit(site, f"/tasks/{site.do('/api/jobs/spread/trigger')['task_id']}")
    expect(page.get_by_role("heading", name="2 of 3 items done, 1 failed")).to_be_visible()
    expect(page.locator("tbody tr")).to_contain_text('item "bad": exit code 4')
    (shared_cluster.folder / "finish").touch()
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "3")
    expect(page.get_by_role("button", name="Retry the failed items")).to_be_visible()
    page.goto("/timeline?job=spread")
    expect(page.locator(".track rect")).to_have_class(["succeeded", "succeeded", "failed"])


def test_a_job_page_says_why_and_plots_durations_to_scale(site, shared_cluster, visit):
    for seconds in (0.1, 0.8):
        site.run("timed", seconds)
    page = visit(site, "/jobs/timed")
    expect(page.locator(".note")).to_contain_text("timed is idle; it has no schedule")
    newer, older = page.eval_on_selector_all(
        ".plot rect", "all => all.map(bar => bar.getBoundingClientRect())"
    )
    short, long = (run["finished_at"] - run["started_at"] for run in shared_cluster.runs("timed"))
    assert older["x"] < newer["x"]
    assert newer["height"] / older["height"] == pytest.approx(long / short, rel=0.05)


def test_a_message_that_was_set_aside_is_retried_from_its_queue(site, shared_cluster, visit):
    (task,) = site.do("/api/jobs/picky/enqueue", {"payload": {"order": 7}})["task_ids"]
    page = visit(site, "/queues?job=picky")
    expect(row(page, task)).to_contain_text(re.compile(r'set aside.*\{"order": 7\}exit code 1', re.DOTALL))
    expect(row(page, "picky").locator('[data-label="Set aside"]')).to_have_text("1")
    (shared_cluster.folder / "mended").touch()
    detail = visit(site, f"/tasks/{task}")
    expect(detail.locator("pre")).to_have_text('{"order": 7}')
    press(page, f"Retry {task}")
    expect(page.locator(".empty")).to_contain_text("No task is waiting")
    assert site.finish(task)["state"] == "succeeded"


def test_the_keyboard_keeps_its_place_while_rows_move(site, visit):
    page = visit(site)
    page.keyboard.press("/")
    page.keyboard.type("zebra")
    expect(page.locator("tbody th")).to_have_text(["zebra-1", "zebra-2", "zebra-3"])
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page).to_have_url(f"{site.url}/?search=zebra")
    for _ in range(9):
        page.keyboard.press("Tab")
    for label, order in [("Resume", "312"), ("Pause", "123")]:
        page.keyboard.press("Enter")
        expect(page.locator("tbody th")).to_have_text([f"zebra-{n}" for n in order])
        expect(page.get_by_role("button", name=f"{label} zebra-3")).to_be_focused()


def test_rows_do_not_move_under_the_pointer(site, visit):
    page = visit(site, "/?search=zebra")
    page.evaluate("performance.now = () => 0")  # So the pointer has always only just moved.
    row(page, "zebra-1").hover()
    site.do("/api/jobs/zebra-2/pause")
    expect(row(page, "zebra-2").locator(".badge")).to_have_text("paused")
    expect(page.locator("tbody th")).to_have_text(["zebra-1", "zebra-2", "zebra-3"])
    page.locator("h1").hover()
    expect(page.locator("tbody th")).to_have_text(["zebra-2", "zebra-1", "zebra-3"])
    site.do("/api/jobs/zebra-2/resume")


def test_a_page_can_be_held_still(site, browser):
    with browser.new_context(base_url=site.url) as context:
        page = context.new_page()
        page.clock.install()
        page.goto("/jobs/zebra-1")
        press(page, "Live")
        page.evaluate("asked = 0; ask = fetch; fetch = (...given) => (asked++, ask(...given)); null")
        page.clock.fast_forward(10_000)
        assert page.evaluate("asked") == 0
        press(page, "Held")
        assert page.evaluate("asked") >= 1


def test_a_button_that_is_refused_says_why(site, visit):
    site.do("/api/jobs/patient/trigger")
    (failed,) = wait_for(lambda: site.read("/api/runs", job="patient", state="failed"))
    path = f"/runs/{failed['run_id']}"
    site.do(f"/api{path}/cancel")
    page = visit(site, path)
    expect(page.get_by_role("button", name="Retry this run")).to_be_visible()
    updated(page)
    press(page, "Live")
    site.do(f"/api{path}/retry")
    wait_for(lambda: len(site.read("/api/runs", job="patient", state="failed")) == 2)
    press(page, "Retry this run")
    expect(page.get_by_role("status")).to_contain_text("has an attempt to come")


@pytest.fixture(scope="module")
def every_page(site):
    body = {"payload": MARKUP, "group": MARKUP}
    run = site.finish(site.do("/api/jobs/markup: é/enqueue", body)["task_ids"][0])
    split = site.finish(site.do("/api/jobs/markup: é/enqueue-each", {"items": [MARKUP]})["task_id"])
    showing_markup = ["/", "/jobs/markup: é", "/queues", *(f"/runs/{one['run_id']}" for one in (run, split))]
    site.do("/api/jobs/markup: é/pause")
    (waiting,) = site.do("/api/jobs/markup: é/enqueue", {"payload": MARKUP, "group": MARKUP * 2})["task_ids"]
    site.do("/api/jobs/markup: é/schedule", {"key": MARKUP, "at": "2300-01-01T00:00:00Z", "payload": MARKUP})
    showing_markup += [f"/tasks/{waiting}", "/schedules", "/audit"]
    lists = ["/runs", "/timeline", "/nodes", f"/nodes/{NODE}", "/pipelines", "/jobs/annual/backfill"]
    return showing_markup, [*lists, f"/jobs/{max(JOBS, key=len)}"]


def test_output_descriptions_payloads_and_names_stay_text(site, visit, every_page):
    showing_markup, others = every_page
    page = visit(site)
    fields = ("job", "node", "key", "state", "from", "timezone", "window", "page", "parent", "search")
    typed = [f"/{page}?{field}={MARKUP}" for page in ("runs", "schedules") for field in fields]
    for path in [*showing_markup, *others, *typed, f"/?search={MARKUP}", "/jobs/<b id=markup>"]:
        page.goto(path)
        assert page.locator("#markup, main img, main script").count() == 0, path
        assert path not in showing_markup or "<img src=/nothing>" in page.locator("main").inner_text()
    expect(page.locator("#problem")).to_contain_text("There is no job '<b id=markup>'")


@pytest.mark.parametrize("width", [360, 940])
def test_every_page_fits_a_phone_and_a_narrow_window(site, visit, every_page, width):
    page = visit(site, viewport={"width": width, "height": 740})
    for paths in every_page:
        for path in paths:
            assert page.goto(path).ok
            assert (path, page.evaluate("document.documentElement.scrollWidth")) == (path, width)


def test_the_colours_follow_the_system(site, visit):
    page = visit(site)
    for scheme, dark in [("light", False), ("dark", True)]:
        page.emulate_media(color_scheme=scheme)
        colours = page.evaluate(
            "style = getComputedStyle(document.body); [style.backgroundColor, style.color]"
        )
        paper, ink = (max(map(int, re.findall(r"\d+", colour))) for colour in colours)
        assert (paper < 60, ink > 200) == (dark, dark)


def test_a_form_on_another_page_changes_nothing(site, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(f'<form method="post" action="{site.url}/api/jobs/annual/pause"><button>Go</button>')
        with page.expect_response("**/pause") as answer:
            press(page, "Go")
        assert (answer.value.status, site.read("/api/jobs/annual")["paused"]) == (403, False)
