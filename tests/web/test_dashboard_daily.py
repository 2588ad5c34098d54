"""Forms, zones, output and layout."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_for
from tests.web.browsing import READ_TOKEN, follow, press, row, until, updated

LONG = [
    "sync_inventory_from_the_warehouse",
    "reconcile-subscriptions-europe",
    "billing.statements.regenerate",
]
WRITTEN = """closing:
  schedule: "30 2 * * *"   # once the books are shut
  timezone: Asia/Kolkata
  command: echo "${SHOP:-unset}" --password=hunter2"""
CONFIG = f"""
jobs:
  {WRITTEN.replace(chr(10), chr(10) + "  ")}
  echo: {{command: 'printf %s "$CRONCE_PAYLOAD"'}}
  endless: {{command: sleep 600}}
  talker:
    command: |
      printf '\\033[31m<b>red</b>\\033[0m plain\\n'; seq 300; {until("more")}; seq 301 600; {until("last")}
      echo the end; sleep 600
""" + "".join(f"  {name}: {{command: 'false', retries: 1, retry_delay: 1h}}\n" for name in LONG)
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[a-z]{2,}/gi)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((part) => part.top)).size > 1) broken.push(word[0]);
    }
  }
  const cut = [...document.querySelectorAll(".name")].filter((name) => name.scrollWidth > name.clientWidth);
  return [...broken, ...cut.map((name) => name.textContent)];
}"""
AT_THE_END = """output.scrollTop + output.clientHeight > output.scrollHeight - 2
  && output.getBoundingClientRect().bottom <= innerHeight + 1"""


def test_bad_json_is_explained_in_place_and_a_good_payload_arrives_as_typed(stage, look):
    page = look("/jobs/echo")
    page.get_by_text("Trigger with a payload").click()
    field, mistake = page.get_by_label("Payload"), page.get_by_role("main").get_by_role("alert")
    for typed, words in [
        ('{"id": 7,}', "not JSON.*position 9"),
        ('1, "x": 2', "not JSON"),
        ("1e999", "JSON"),
    ]:
        field.fill(typed)
        press(page, "Trigger with this payload")
        expect(mistake).to_contain_text(re.compile(words))
    updated(page)
    expect(field).to_have_value("1e999")
    expect(mistake).to_be_visible()
    assert stage.runs("echo") == []

    field.fill('{"id": 12345678901234567890,\n "to": "Zoë"}')
    press(page, "Trigger with this payload")
    page.get_by_role("link", name="Follow the run").click()
    expect(page.locator("#output")).to_have_text('{"id":12345678901234567890,"to":"Zoë"}')


def test_a_backfill_is_previewed_and_then_runs_those_slots(stage, look):
    days = [datetime.now(UTC).date() - timedelta(days=n) for n in (9, 8, 7)]
    page = look("/jobs/closing")
    follow(page, "Backfill")
    page.get_by_label("First slot").fill(f"{days[2]}T23:00")
    page.get_by_label("Last slot").fill(f"{days[0]}T00:00")
    press(page, "Preview")
    expect(page.locator("#problem")).to_contain_text("swap them")
    expect(page.get_by_label("First slot")).to_have_value(f"{days[2]}T23:00")

    page.get_by_label("First slot").fill(f"{days[0]}T00:00")
    page.get_by_label("Last slot").fill(f"{days[2]}T23:00")
    press(page, "Preview")
    expect(page.get_by_role("rowheader")).to_have_text([f"{day} 02:30:00 IST" for day in days])
    assert stage.runs("closing", to=f"{days[2]}T23:00") == []
    press(page, "Run 3 slots of closing")
    expect(page.get_by_role("dialog")).to_contain_text(f"due {days[0]} 02:30:00 IST to {days[2]}")
    press(page, "Run 3 slots")
    expect(page.get_by_role("link", name="Follow the first run")).to_be_visible()
    wait_for(lambda: len(stage.runs("closing", state="succeeded", to=f"{days[2]}T23:00")) == 3)
    press(page, "Run 3 slots of closing")
    expect(page.get_by_role("dialog")).to_contain_text("repeats 3 that succeeded")
    press(page, "Go back")
    page.get_by_label("First slot").fill(f"{days[1]}T00:00")
    expect(page.get_by_role("button", name="Run 3 slots of closing")).to_have_count(0)


@contextmanager
def before_its_scripts(page, url):
    """The page as a slow link shows it at first. The scripts come afterwards."""
    held = []
    page.route("**/static/dashboard.js", lambda route: held.append(route))
    page.goto(url, wait_until="commit")
    expect(page.get_by_role("contentinfo")).to_be_visible()
    wait_for(lambda: page.title() and held)  # Handlers only run during a call to the browser.
    yield
    held[0].continue_()
    expect(page.get_by_role("button", name="Live", exact=True)).to_be_visible()


def test_no_control_is_offered_before_it_works(stage, look):
    page = look("/")
    with before_its_scripts(page, f"{stage.url}/jobs/talker"):
        page.get_by_text("Trigger with a payload").click()
        expect(page.get_by_role("button")).to_have_text(["Log out"])
        expect(page.get_by_role("combobox")).to_have_count(0)
    expect(page.get_by_role("button", name="Trigger with this payload")).to_be_visible()
    expect(page.get_by_role("button", name="Pause talker")).to_be_visible()


def test_following_cannot_be_turned_off_before_that_works(stage, look):
    stage.trigger("endless")
    [run] = wait_for(lambda: stage.runs("endless", state="running"))
    page = look("/")
    with before_its_scripts(page, f"{stage.url}/runs/{run['run_id']}"):
        expect(page.get_by_role("checkbox")).to_have_count(0)
    expect(page.get_by_role("checkbox", name="Follow")).to_be_visible()


def test_a_search_that_was_typed_before_the_scripts_came_is_made(stage, look):
    page = look("/nodes")
    with before_its_scripts(page, f"{stage.url}/"):
        page.get_by_role("searchbox").fill("talk")
    expect(row(page, "echo")).to_have_count(0)
    expect(row(page, "talker")).to_be_visible()


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_preview_is_dropped_if_its_range_was_edited_before_the_scripts_came(stage, look, is_edited):
    page, span = look("/"), "from=2024-03-01T00:00:00&to=2024-03-03T23:00:00"
    with before_its_scripts(page, f"{stage.url}/jobs/closing/backfill?{span}"):
        expect(page.get_by_role("rowheader")).to_have_count(3)
        if is_edited:
            page.get_by_label("First slot").fill("2024-03-02T00:00")
    expect(page.get_by_role("button", name="Run 3 slots of closing")).to_have_count(0 if is_edited else 1)


def test_times_are_in_the_zone_that_was_chosen_and_say_what_they_are(stage, look):
    run = stage.run("closing")
    page = look(f"/runs/{run['run_id']}", timezone_id="Pacific/Honolulu")
    for choice, zone in [("My zone", "Pacific/Honolulu"), ("Job's zone", "Asia/Kolkata"), ("UTC", "UTC")]:
        page.get_by_label("Time zone").select_option(label=choice)
        for label, field in [("Due", "slot"), ("Started", "started_at"), ("Ended", "finished_at")]:
            local = datetime.fromisoformat(run[field]).astimezone(ZoneInfo(zone))
            expect(page.locator(".facts")).to_contain_text(f"{label}{local:%Y-%m-%d %H:%M:%S %Z}")
    page.goto(f"{stage.url}/jobs/closing")
    expect(page.locator(".note")).to_contain_text("21:00:00 UTC")
    page.get_by_label("Time zone").select_option(label="Job's zone")
    expect(page.locator(".note")).to_contain_text("02:30:00 IST")


def test_output_has_its_colours_and_follows_its_newest_line_until_the_reader_scrolls_up(stage, look):
    page = look(f"/tasks/{stage.trigger('talker')}", viewport={"width": 1280, "height": 640})
    output = page.locator("#output")
    expect(output).to_contain_text("299 300")
    assert page.evaluate(AT_THE_END)
    colour = output.get_by_text("<b>red</b>").evaluate("span => getComputedStyle(span).color")
    red, green, blue = map(int, re.findall(r"\d+", colour))
    assert red > 2 * max(green, blue)

    page.evaluate("output.scrollTo(0, 0)")
    expect(page.get_by_label("Follow")).not_to_be_checked()
    stage.touch("more")
    expect(output).to_contain_text("599 600")
    assert page.evaluate("output.scrollTop") == 0
    page.get_by_label("Follow").check()
    stage.touch("last")
    expect(output).to_contain_text("the end")
    assert page.evaluate(AT_THE_END)


def test_only_the_full_token_sees_what_a_job_runs_and_any_button(stage, look):
    shown = look("/jobs/closing").get_by_role("region", name="What it runs").locator("pre")
    assert shown.text_content().strip() == WRITTEN
    reader, run = look(token=READ_TOKEN), stage.run("echo")["run_id"]
    since = f"{datetime.now(UTC) - timedelta(days=3):%Y-%m-%d}"
    for path in (
        "/",
        "/jobs/closing",
        f"/jobs/closing/backfill?from={since}&to=now",
        f"/runs/{run}",
        "/nodes",
    ):
        assert reader.goto(stage.url + path).ok
        assert "hunter2" not in reader.content()
        assert (path, reader.locator("main :is(button, textarea)").count()) == (path, 0)


@pytest.mark.parametrize("width", [940, 1280])
def test_no_name_breaks_in_a_word_or_is_cut(stage, look, width):
    for name in LONG:
        stage.enqueue(name)
        stage.trigger(name)
        wait_for(lambda name=name: stage.runs(name, state="failed"))
    page = look(viewport={"width": width, "height": 800})
    for path in ("/", "/runs", "/queues", "/audit", "/nodes", "/nodes/a", f"/jobs/{LONG[0]}"):
        page.goto(stage.url + path)
        assert (path, page.evaluate(BROKEN_WORDS)) == (path, [])


def test_pause_all_is_on_the_first_screen_and_asks_first(stage, look):
    page = look("/?search=echo", viewport={"width": 360, "height": 640})
    expect(page.get_by_role("button", name="Pause all jobs")).to_be_in_viewport()
    press(page, "Pause all jobs")
    expect(page.get_by_role("dialog")).to_contain_text("also those that are not listed")
    assert not any(job["paused"] for job in stage.read("/api/jobs"))
    press(page, "Pause all")
    expect(row(page, "echo")).to_contain_text("paused")
    assert all(job["paused"] for job in stage.read("/api/jobs"))
    stage.do("/api/resume-all")


def test_a_page_whose_login_has_ended_says_so_and_leads_back(stage, look):
    page = look("/nodes")
    page.context.clear_cookies()
    expect(page.get_by_role("alert")).to_contain_text("The login has ended")
    expect(page.locator("#live")).to_have_text("Not live")
    page.get_by_role("link", name="Log in again").click()
    page.get_by_label("Token").fill(READ_TOKEN)
    press(page, "Log in")
    expect(page).to_have_url(f"{stage.url}/nodes")
