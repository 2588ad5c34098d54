"""Logging in and out in Chromium, directly and through nginx with TLS."""

import pytest
from playwright.sync_api import expect

from tests.web.nginx import Nginx
from tests.web.serving import Site

TOKEN, READ_TOKEN = "f" * 48, "r" * 48


@pytest.fixture(scope="module")
def site(shared_cluster):
    shared_cluster.write({"greet": {"command": "echo hello"}})
    site = Site(shared_cluster, "a", "--http-prefix", "/cron", token=TOKEN, read_token=READ_TOKEN)
    site.headers["authorization"] = f"Bearer {TOKEN}"
    yield site
    site.close()


@pytest.fixture(scope="module")
def nginx(site, tmp_path_factory):
    nginx = Nginx(tmp_path_factory.mktemp("nginx"), site.url.removesuffix("/cron"))
    yield nginx
    nginx.close()


@pytest.fixture
def new_page(browser):
    """As a person's browser, which does not say that a program drives it."""
    contexts = []

    def new_page(**options):
        contexts.append(browser.new_context(ignore_https_errors=True, **options))
        contexts[-1].add_init_script("Object.defineProperty(navigator, 'webdriver', {value: false})")
        return contexts[-1].new_page()

    yield new_page
    for context in contexts:
        context.close()


def log_in(page, token=TOKEN):
    page.get_by_label("Name").fill("Zoë")
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Log in").click()


def expect_the_job(page):
    expect(page.get_by_role("heading", level=1)).to_contain_text("greet")


def test_a_person_logs_in_changes_something_and_logs_out_behind_tls(site, nginx, new_page):
    page, answers, mishaps = new_page(), [], []
    page.on("response", lambda answer: answers.append(answer))
    page.on("pageerror", lambda error: mishaps.append(error))
    page.goto(f"{nginx.url}/jobs/greet?a=b#content")
    expect(page.locator("body")).to_have_css("margin", "0px")
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
    expect(page.get_by_label("Name")).to_have_value("Zoë")
    expect(page.get_by_label("Token")).to_be_focused()
    log_in(page)
    expect(page).to_have_url(f"{nginx.url}/jobs/greet?a=b#content")
    (cookie,) = (each for each in page.context.cookies() if each["httpOnly"])
    assert (cookie["secure"], cookie["sameSite"], cookie["path"]) == (True, "Strict", "/cron")
    assert cookie["name"] not in page.evaluate("document.cookie")

    page.get_by_role("button", name="Pause greet").click()
    expect(page.get_by_role("main")).to_contain_text("paused by Zoë")
    site.do("/api/jobs/greet/resume")
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("status")).to_have_text("You have logged out.")
    assert cookie["name"] not in [each["name"] for each in page.context.cookies()]
    with nginx.client() as copier:
        copy = {"cookie": f"{cookie['name']}={cookie['value']}"}
        assert copier.get("/api/jobs", headers=copy).status_code == 401
    page.goto(f"{nginx.url}/api/jobs")
    expect(page.get_by_label("Token")).to_be_visible()
    assert [each.url for each in answers if "www-authenticate" in each.headers] == mishaps == []


@pytest.mark.parametrize("has_scripts", [True, False])
def test_a_link_on_another_site_needs_no_second_login(site, new_page, has_scripts):
    page, link = new_page(java_script_enabled=has_scripts), f"{site.url}/jobs/greet"
    chat = "http://localhost/chat"  # Playwright answers it, and to a browser 127.0.0.1 is another site.
    page.route(chat, lambda route: route.fulfill(content_type="text/html", body=f"<a href='{link}'>look</a>"))
    statuses = []
    page.on("response", lambda answer: answer.url == link and statuses.append(answer.status))

    page.goto(chat)
    page.get_by_role("link").click()
    page.wait_for_url("**/login?next=*" if has_scripts else "**/login?again*")
    log_in(page, READ_TOKEN)
    expect_the_job(page)
    page.goto(chat)
    statuses.clear()
    page.get_by_role("link").click()
    expect_the_job(page)
    assert (page.url, statuses[:2]) == (link, [303, 200])


def test_a_wall_display_has_its_login_in_the_address(nginx, new_page):
    page = new_page()
    page.goto(f"https://wall:{READ_TOKEN}@{nginx.address}/cron/jobs/greet")
    expect_the_job(page)
    expect(page.get_by_role("button", name="Log out")).to_have_count(0)
    update = page.wait_for_event("response", lambda answer: answer.request.resource_type == "fetch")
    assert update.status == 200
    page.get_by_role("link", name="Nodes", exact=True).click()
    expect(page.get_by_role("rowheader", name="a")).to_be_visible()


def test_a_driven_browser_gets_the_page_with_a_basic_login_and_the_form_without(site, visit):
    login = {"username": "robot", "password": TOKEN}
    assert visit(site, "/cron/jobs/greet", http_credentials=login).url == f"{site.url}/jobs/greet"
    expect(visit(site, "/cron/login?out", http_credentials=login).get_by_label("Token")).to_be_visible()
    page = visit(site, "/cron/jobs/greet", viewport={"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    log_in(page)
    expect_the_job(page)


def test_a_login_that_has_run_out_leads_back_to_the_form(site, new_page):
    page = new_page()
    page.goto(f"{site.url}/jobs/greet")
    log_in(page)
    expect_the_job(page)
    page.wait_for_load_state()  # Its scripts need the cookie too.
    page.context.clear_cookies()
    page.locator('a[href^="/cron/login?next="]').click()
    log_in(page)
    expect(page).to_have_url(f"{site.url}/jobs/greet")
