"""A node under a path, behind a real nginx with TLS that logs people in."""

import re
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_for
from tests.web.nginx import PASSWORD, Nginx, documented
from tests.web.serving import Site

TOKEN, READ_TOKEN = "f" * 48, "r" * 48
JOBS = {
    "greet": {"command": "echo hello"},
    "after: é": {"command": "true", "after": "greet"},
    "broken": {"command": "echo no; false"},
    "spread": {"for_each": [1], "command": "false"},
    "held": {"command": "true"},
    "slow": {"command": "echo begun; sleep 600"},
}


@pytest.fixture(scope="module")
def site(shared_cluster):
    """The node itself, with the options that the docs give it."""
    shared_cluster.write(JOBS)
    flags = documented("sh", "--http-prefix").partition("127.0.0.1:8420")[2].split()
    site = Site(shared_cluster, "rack/1", *flags, token=TOKEN, read_token=READ_TOKEN)
    site.headers["authorization"] = f"Bearer {TOKEN}"
    yield site
    site.close()


@pytest.fixture(scope="module")
def nginx(site, tmp_path_factory):
    upstream = site.url.removesuffix("/cron")
    nginx = Nginx(tmp_path_factory.mktemp("nginx"), upstream, TOKEN, READ_TOKEN, ["alice", "bob"])
    yield nginx
    nginx.close()


@pytest.fixture(scope="module")
def alice(nginx):
    with nginx.client("alice") as client:
        yield client


@pytest.fixture(scope="module")
def pages(site):
    """One of each kind, in a state in which it has its links and buttons."""
    site.do("/api/jobs/held/pause")
    waiting = site.do("/api/jobs/held/trigger")["task_id"]
    site.do("/api/jobs/slow/trigger")
    runs = [site.run("greet"), site.run("spread")]
    runs.append(site.finish(site.do("/api/jobs/broken/enqueue")["task_ids"][0]))
    runs += wait_for(lambda: site.read("/api/runs", job="slow"))
    lists = ["/", "/jobs/slow", "/jobs/after: é", "/runs", "/timeline", "/queues", "/nodes"]
    return [*lists, f"/tasks/{waiting}", *(f"/runs/{run['run_id']}" for run in runs)]


def log_in(visit, nginx, user, path):
    login = {"username": user, "password": PASSWORD}
    return visit(nginx, f"/cron{path}", http_credentials=login, ignore_https_errors=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def paused_by(site, cluster, through, **options):
    site.do("/api/jobs/greet/resume")
    assert through.post("/api/jobs/greet/pause", **options).json() == {"changed": 1}
    who = cluster.lock("greet")["paused_by"]
    site.do("/api/jobs/greet/resume")
    return who


def test_every_address_on_every_page_is_under_the_prefix_and_leads_somewhere(alice, pages):
    links, buttons = set(), set()
    for path in [*pages, "/?search=nothing", "/nothing"]:
        page = alice.get(path).text
        links.update(re.findall(r'\b(?:href|src|action)="([^#"][^"]*)"', page))
        buttons.update(re.findall(r'data-post="([^"]*)"', page))
    assert len(links) > 30 and len(buttons) > 10
    assert [each for each in links | buttons if not each.startswith("/cron/")] == []
    for link in links:
        answer = alice.get(link.removeprefix("/cron").replace("&amp;", "&"), follow_redirects=True)
        assert (link, answer.status_code) == (link, 200)


def test_the_api_its_document_the_metrics_and_the_health_routes_are_under_the_prefix(alice, nginx):
    assert {job["job"] for job in alice.get("/api/jobs").json()} == set(JOBS)
    document = alice.get("/api/openapi.json").json()
    assert (document["servers"], "/api/jobs" in document["paths"]) == ([{"url": "/cron"}], True)
    assert "cronce_node_ready 1" in alice.get("/metrics").text
    assert [alice.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ok\n"]
    assert "at /cron/api/jbos; /cron/ is the dashboard" in alice.get("/api/jbos").json()["error"]
    assert "/cron/api/openapi.json describes it" in alice.post("/api/jobs/greet/unschedule").json()["error"]
    with nginx.client(None) as stranger:
        assert stranger.get("/api/jobs").status_code == 401


def test_the_node_serves_nothing_beside_the_prefix_and_only_health_without_a_token(site):
    origin, nobody = site.url.removesuffix("/cron"), {"authorization": ""}
    for path in ("/", "/api/jobs", "/healthz", "/cronies/", "/cronapi/jobs"):
        answer = site.get(origin + path)
        assert (answer.status_code, "serves under /cron/" in answer.json()["error"]) == (404, True)
    statuses = [site.get(path, headers=nobody).status_code for path in ("/healthz", "/", "/cron/healthz")]
    assert statuses == [200, 401, 401]
    assert site.get(f"{site.url}?search=a").headers["location"] == "/cron/?search=a"


def test_redirects_keep_the_scheme_the_host_and_the_prefix(site, alice, nginx):
    task = site.do("/api/jobs/broken/trigger")["task_id"]
    run = site.finish(task)["run_id"]
    for path, end in [(f"/tasks/{task}", f"/runs/{run}"), ("/runs/?job=greet", "/runs?job=greet")]:
        answer = alice.get(path, follow_redirects=True)
        assert (answer.status_code, unquote(str(answer.url))) == (200, nginx.url + end)
    assert alice.get(nginx.url, follow_redirects=True).url == f"{nginx.url}/"


def test_the_name_is_the_one_that_logged_in_whatever_the_user_sends(site, alice, shared_cluster):
    own = [("X-Forwarded-User", "bob"), ("X-Forwarded-User", "carol"), ("X-Forwarded-For", "192.0.2.7")]
    who = paused_by(site, shared_cluster, alice, headers=own)
    assert ("alice" in who, "127.0.0.1" in who, "bob" in who) == (True, True, False)


def test_a_name_and_an_address_stay_text(site, shared_cluster):
    name = "Zoë 山田 <b id=markup>\u2028\u202e"
    sent = {b"x-forwarded-user": name.encode(), b"x-forwarded-for": b"nowhere) by root (here"}
    who = paused_by(site, shared_cluster, site, headers=sent)
    assert who.startswith("Zoë 山田 <b id=markup> \ufffd") and "root" not in who
    site.post("/api/jobs/broken/pause", headers=sent)
    page = site.get("/jobs/broken").text
    site.do("/api/jobs/broken/resume")
    assert "Zoë 山田 &lt;b id=markup&gt;" in page and "<b id=markup>" not in page


def test_another_site_changes_nothing_through_the_proxy(site, alice, nginx, shared_cluster):
    for foreign in ({"origin": "https://other.example"}, {"sec-fetch-site": "same-site"}):
        assert alice.post("/api/jobs/greet/pause", headers=foreign).status_code == 403
    assert not site.read("/api/jobs/greet")["paused"]
    # An older browser sends only its Origin.
    assert "alice" in paused_by(site, shared_cluster, alice, headers={"origin": f"https://{nginx.address}"})


def test_the_buttons_work_in_a_browser(nginx, visit):
    page = log_in(visit, nginx, "alice", "/jobs/greet")
    press(page, "Pause greet")
    expect(page.locator(".note")).to_contain_text("greet was paused by alice")
    press(page, "Trigger greet")
    page.get_by_role("link", name="Follow the run").click()
    expect(page.locator("h1 .badge")).to_have_text("waiting")
    press(log_in(visit, nginx, "alice", "/"), "Resume greet")
    expect(page.locator("#output")).to_have_text("hello")
    expect(page).to_have_url(re.compile(rf"^{nginx.url}/runs/[^/]+$"))
    download = page.url.replace(nginx.url, "/cron/api") + "/output"
    expect(page.get_by_role("link", name="Download")).to_have_attribute("href", download)
    expect(page.locator("body")).to_have_css("margin", "0px")


def test_a_reader_sees_every_page_and_no_button_that_changes_anything(nginx, alice, pages, visit):
    with nginx.client("bob") as bob:
        for path in pages:
            answer = bob.get(path)
            assert (path, answer.status_code, "data-post" in answer.text) == (path, 200, False)
        assert bob.post("/api/jobs/held/resume").status_code == 403
    assert sum("data-post" in alice.get(path).text for path in pages) >= len(pages) - 2
    page = log_in(visit, nginx, "bob", "/")
    page.get_by_role("searchbox").fill("held")
    expect(page.locator("tbody th")).to_have_text(["held"])
    expect(page.get_by_role("button")).to_have_text(["Live"])
    expect(page.locator("footer")).to_contain_text("read-only")
