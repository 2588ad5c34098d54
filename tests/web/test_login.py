"""The login page, its cookie and the logout, on an app that has the guard and no MongoDB."""

import asyncio
import html
import re
from http.cookies import SimpleCookie

import httpx
import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route

from cronce.web import sessions
from cronce.web.access import Access
from cronce.web.guard import Guard
from cronce.web.login import own_path
from cronce.web.prefix import Prefixed
from cronce.web.sessions import LIFETIME_SECONDS, Seal

TOKEN, READ_TOKEN = "full: é&+ token", "read-token"
NAVIGATION = {"sec-fetch-mode": "navigate", "accept": "text/html"}
OVER_PLAIN_HTTP = {"user-agent": "Mozilla/5.0 Firefox/140.0", "accept": "text/html,*/*;q=0.8"}


async def whoever(request):
    return JSONResponse([request.user, request.auth.may_change, request.auth.has_session])


class Node:
    """Keeps no cookies, so that each test says what it sends."""

    def __init__(self, token=TOKEN, read_token=READ_TOKEN, user_header=None, prefix="/cron"):
        guard = Middleware(Guard, access=Access(token, read_token, user_header))
        routes = [Route("/{path:path}", whoever, methods=["GET", "POST"])]
        self.app = Starlette(routes=routes, middleware=[Middleware(Prefixed, prefix=prefix), guard])
        self.app.state.prefix = self.prefix = prefix

    def ask(self, path, headers=None, method="GET", **options):
        async def ask():
            transport = httpx.ASGITransport(self.app)
            async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
                return await client.request(method, self.prefix + path, headers=headers, **options)

        return asyncio.run(ask())

    def submit(self, headers=None, **fields):
        return self.ask("/login", headers, "POST", data={"name": "ann", "token": TOKEN} | fields)

    def log_in(self, **fields):
        return {"cookie": self.submit(**fields).headers["set-cookie"].partition(";")[0]}


@pytest.fixture
def node():
    return Node()


def field(answer, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', answer.text)[1])


def cookie_of(answer):
    (cookie,) = SimpleCookie(answer.headers["set-cookie"]).values()
    return cookie


@pytest.mark.parametrize("browser", [NAVIGATION, OVER_PLAIN_HTTP])
@pytest.mark.parametrize("path", ["/", "/jobs/a%2Fb%20%C3%A9?x=1&y=%26", "/api/runs/1/output", "/metrics"])
def test_a_person_is_led_to_the_form_and_back(node, browser, path):
    form = node.ask(path, browser, follow_redirects=True)
    assert (form.status_code, form.url.path) == (200, "/cron/login")
    assert not any("www-authenticate" in each.headers for each in (*form.history, form))
    answer = node.submit(next=field(form, "next"))
    assert (answer.status_code, answer.headers["location"]) == (303, f"/cron{path}")


@pytest.mark.parametrize(
    "client",
    [
        {},
        {"user-agent": "Java/21", "accept": "text/html, image/gif, */*"},
        {"user-agent": "Mozilla/5.0 PowerShell/7.5"},
        {"sec-fetch-mode": "cors"},
        {"cookie": "other=1"},
    ],
)
def test_a_program_gets_json_and_a_challenge(node, client):
    for path in ("/", "/api/jobs", "/static/dashboard.js", "/static/login.js/../morph.js", "/login?basic"):
        answer = node.ask(path, client)
        assert (answer.status_code, answer.headers["www-authenticate"][:5]) == (401, "Basic")
        assert "send CRONCE_HTTP_TOKEN" in answer.json()["error"]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_dashboards_script_is_not_challenged(node, method):
    answer = node.ask("/api/jobs", {"x-requested-with": "Cronce"}, method)
    assert (answer.status_code, "www-authenticate" in answer.headers) == (401, False)
    assert "log in again" in answer.json()["error"]


def test_the_login_page_is_not_saved_as_a_download(node):
    answer = node.ask("/api/runs/1/output", NAVIGATION | {"sec-fetch-dest": "empty"})
    assert (answer.status_code, "www-authenticate" in answer.headers) == (401, False)


def test_other_refusals_are_pages_for_a_person(node):
    foreign = NAVIGATION | {"host": "<b>.example"}
    for answer, status, words in [
        (Node(None, None).ask("/", foreign), 403, "&lt;b&gt;.example&#39; is refused"),
        (Node(None, None).ask("/login", foreign), 403, "is refused"),
        (node.ask("ies", NAVIGATION), 404, "serves under /cron/"),
        (node.ask("/logout", NAVIGATION), 405, "/cron/logout does not take GET"),
        (node.submit(NAVIGATION, name="n" * 40_000), 413, "32 KiB"),
        (node.ask("/api/pause-all", NAVIGATION | node.log_in(), "POST", data={"a": 1}), 415, "Content-Type"),
    ]:
        assert (answer.status_code, answer.headers["content-type"][:9]) == (status, "text/html")
        assert words in answer.text
        assert "default-src 'none'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    "asked",
    [
        "",
        "https://other.example/cron/",
        "//other.example",
        "/\\other.example",
        "/\t/other.example",
        "javascript:alert(1)",
        "/../other",
        "/%2e%2E/other",
        "/a/..%2F..%2Fother",
        "/a\\..\\..\\other",
        "/a\r\nset-cookie: a=b",
        "/logout",
        "/" + "a" * 5000,
    ],
    ids=lambda asked: ascii(asked[:30]),
)
def test_next_is_only_ever_a_path_of_this_dashboard(asked):
    assert [own_path(asked, ""), own_path(asked, "/tools"), own_path(f"/tools{asked}", "/tools")] == ["/"] * 3


def test_next_beside_the_prefix_leads_to_the_first_page_and_odd_text_is_escaped(node):
    assert node.submit(next="/cronies/").headers["location"] == "/cron/"
    assert node.submit(next='/cron/é?q="\n').headers["location"] == "/cron/%C3%A9?q=%22%0A"


def test_a_wrong_token_is_explained_and_the_name_is_kept(node):
    answer = node.submit(name='Zoë "<b>', token="guess", next="/cron/runs?job=a")
    assert (answer.status_code, "That token is wrong" in answer.text) == (401, True)
    assert (field(answer, "name"), field(answer, "next")) == ('Zoë "<b>', "/cron/runs?job=a")
    assert not {"set-cookie", "www-authenticate"} & {*answer.headers}
    assert "guess" not in answer.text and "<b>" not in answer.text
    assert field(node.submit(name=TOKEN, token="ann"), "name") == ""


@pytest.mark.parametrize("body", [b"", b"\xff=%ff&token=%", b"token=&" * 1000, b'{"token": 1}'], ids=range(4))
def test_a_malformed_form_is_a_wrong_token(node, body):
    assert node.ask("/login", method="POST", content=body).status_code == 401


def test_the_cookie_gives_the_name_and_the_rights_of_its_token(node):
    assert node.ask("/", node.log_in(name=" Zoë\n山田;", token=f" {TOKEN} ")).json() == [
        "Zoë 山田;",
        True,
        True,
    ]
    assert node.ask("/", node.log_in(name=TOKEN)).json() == ["", True, True]
    reader = node.log_in(token=READ_TOKEN)
    assert node.ask("/", reader).json() == ["ann", False, True]
    assert node.ask("/api/pause-all", reader, "POST").status_code == 403
    assert node.ask("/login?next=/cron/runs", reader).headers["location"] == "/cron/runs"


@pytest.mark.parametrize(
    ("headers", "secure"),
    [
        ({}, False),
        ({"origin": "http://localhost"}, False),
        ({"origin": "https://localhost"}, True),
        ({"x-forwarded-proto": "https"}, True),
    ],
)
def test_the_cookie_is_kept_from_scripts_other_sites_and_plain_http(node, headers, secure):
    cookie = cookie_of(node.submit(headers, token=READ_TOKEN))
    assert (cookie["httponly"], cookie["samesite"], cookie["path"]) == (True, "strict", "/cron")
    assert (bool(cookie["secure"]), READ_TOKEN in cookie.output()) == (secure, False)


def test_the_cookie_is_good_wherever_its_token_is(node):
    full, reader = node.log_in(), node.log_in(token=READ_TOKEN)
    for other, statuses in [
        (Node(), [200, 200]),
        (Node(token=None), [401, 200]),
        (Node(read_token="changed"), [200, 401]),
    ]:
        assert [other.ask("/", each).status_code for each in (full, reader)] == statuses


def test_an_altered_cookie_is_refused(node):
    name, _, value = node.log_in()["cookie"].partition("=")
    readers = node.log_in(token=READ_TOKEN)["cookie"].partition("=")[2]
    parts = value.split(".")
    altered = [".".join([*parts[:at], f"1{parts[at]}", *parts[at + 1 :]]) for at in range(len(parts))]
    for each in (readers, *altered, "", "...", "é.\xff"):
        assert node.ask("/", {b"cookie": f"{name}={each}".encode("latin-1")}).status_code == 401


def test_a_cookie_expires():
    cookie = Seal(b"key", lambda: 0).issue("ann")
    assert Seal(b"key", lambda: LIFETIME_SECONDS - 1).read(cookie) == b"ann"
    assert Seal(b"key", lambda: LIFETIME_SECONDS).read(cookie) is None


def test_only_the_latest_logouts_are_remembered(monkeypatch):
    monkeypatch.setattr(sessions, "_REMEMBERED_LOGOUTS", 2)
    seal = Seal(b"key")
    cookies = [seal.issue("ann") for _ in range(3)]
    for cookie in (*cookies, "forged.1", "forged.2"):
        seal.revoke(cookie)
    assert [seal.read(cookie) for cookie in cookies] == [b"ann", None, None]


def test_clusters_on_one_host_have_cookies_of_their_own(node):
    names = {cookie_of(each.submit()).key for each in (node, Node(prefix=""))}
    assert len(names | {cookie_of(Node("other").submit(token="other")).key}) == 3


def test_a_logout_ends_that_login_and_no_other(node):
    mine, on_my_phone = node.log_in(token=READ_TOKEN), node.log_in(token=READ_TOKEN)
    answer = node.ask("/logout", mine, "POST", data={})
    assert (answer.headers["location"], cookie_of(answer)["max-age"]) == ("/cron/login?out", "0")
    assert [node.ask("/", each).status_code for each in (mine, on_my_phone)] == [401, 200]
    assert "set-cookie" not in node.ask("/logout", method="POST").headers


def test_a_new_login_replaces_the_old_one(node):
    full = node.log_in()
    assert node.submit(full, token=READ_TOKEN).status_code == 303
    assert node.ask("/", full).status_code == 401


@pytest.mark.parametrize("foreign", [{"origin": "http://localhost:1"}, {"sec-fetch-site": "same-site"}])
def test_another_site_cannot_log_in_log_out_or_use_the_cookie(node, foreign):
    cookie = node.log_in()
    for path in ("/login", "/logout", "/api/pause-all"):
        answer = node.ask(path, cookie | foreign, "POST", data={"token": TOKEN})
        assert (answer.status_code, "set-cookie" in answer.headers) == (403, False)
    assert node.ask("/", cookie).status_code == 200


def test_an_authorization_header_decides(node):
    cookie = node.log_in()
    assert node.ask("/", cookie, auth=("bob", READ_TOKEN)).json() == ["bob", False, False]
    assert node.ask("/", cookie | {"authorization": "Bearer old"}).status_code == 401
    for header, is_challenged in [("Bearer old", False), ("Basic YTpvbGQ=", True)]:
        answer = node.ask("/", cookie | NAVIGATION | {"authorization": header})
        assert (answer.status_code, "www-authenticate" in answer.headers) == (401, is_challenged)
        assert "The Authorization header does not hold" in answer.text


def test_the_proxys_header_gives_the_name_also_with_a_cookie():
    node = Node(user_header="X-User")
    assert node.ask("/", node.log_in() | {"x-user": "bob"}).json() == ["bob", True, True]


def test_without_a_token_there_is_nothing_to_log_in_to():
    node = Node(None, None)
    for answer in (node.ask("/login"), node.submit(), node.ask("/logout", method="POST")):
        assert (answer.headers["location"], "set-cookie" in answer.headers) == ("/cron/", False)
    assert node.ask("/").json() == ["", True, False]
