"""Who may ask a node for what."""

import asyncio
import hmac
import http.client
import re
import socket
import subprocess
import sys

import httpx
import pytest

from cronce.errors import UsageError
from cronce.web import address
from cronce.web.access import Access
from cronce.web.guard import MAX_BODY, Guard
from tests.support.cluster import Cluster
from tests.web.serving import Site

TOKEN = "correct horse: battery"
BEARER = {"authorization": f"Bearer {TOKEN}"}
JOBS = {"job": {"command": "true"}}
PAUSE = "/api/jobs/job/pause"


@pytest.fixture(scope="module")
def sites(shared_cluster):
    shared_cluster.write(JOBS)
    found = Site(shared_cluster, "open"), Site(shared_cluster, "guarded", token=f"{TOKEN}\n")
    yield found
    for site in found:
        site.close()


@pytest.fixture
def open_site(sites):
    sites[0].do("/api/resume-all")
    return sites[0]


@pytest.fixture
def guarded(sites, open_site):
    return sites[1]


def paused(site):
    return site.get("/api/jobs/job", headers=BEARER).json()["paused"]


def routes(site):
    described = site.get("/api/openapi.json", headers=BEARER).json()["paths"]
    return [(method, re.sub(r"\{\w+\}", "job", path)) for path in described for method in described[path]]


def test_the_token_guards_everything_but_the_two_health_routes(guarded):
    pages = [
        "/",
        "/jobs/job",
        "/nodes",
        "/metrics",
        "/static/dashboard.js",
        "/api/openapi.json",
        "/healthz/x",
    ]
    for method, path in [*routes(guarded), *(("get", page) for page in pages)]:
        answer = guarded.request(method, path)
        assert (path, answer.status_code) == (path, 401)
        assert answer.headers["www-authenticate"].startswith("Basic")
    assert [guarded.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ok\n"]
    assert not paused(guarded)


def test_the_token_works_as_a_bearer_token_and_as_a_login_under_any_host_name(guarded):
    assert guarded.get("/", headers=BEARER | {"host": "cron.example"}).status_code == 200
    assert guarded.post(PAUSE, auth=("night-shift", TOKEN)).status_code == 200
    assert "paused by night-shift over HTTP" in guarded.get("/api/jobs/job/why", headers=BEARER).text
    assert TOKEN not in guarded.node.log()


@pytest.mark.parametrize(
    "authorization",
    [b"Bearer", b"Bearer correct", b"Bearer \xff\xfe", b"Basic", b"Basic Og==", b"Basic \xff", b"Basic abc"],
)
def test_a_wrong_or_malformed_token_is_refused(guarded, authorization):
    assert guarded.get("/api/jobs", headers={b"authorization": authorization}).status_code == 401


def test_the_token_is_compared_in_constant_time_whatever_its_length(monkeypatch):
    compared, compare = [], hmac.compare_digest
    monkeypatch.setattr(hmac, "compare_digest", lambda *both: compared.append(both) or compare(*both))
    transport = httpx.ASGITransport(Guard(None, Access(TOKEN)))
    for offered in ("c", TOKEN[:-1], TOKEN * 9):
        request = httpx.Request("GET", "http://localhost/", headers={"authorization": f"Bearer {offered}"})
        assert asyncio.run(transport.handle_async_request(request)).status_code == 401
    assert [(len(one), len(other)) for one, other in compared] == [(32, 32)] * 3


@pytest.mark.parametrize(
    "given", ["0.0.0.0:8420", ":8420", "[::]:8420", "cron.example:80", "127.0.0.1.example:80"]
)
def test_an_address_beyond_loopback_needs_a_token(given):
    with pytest.raises(UsageError, match="set CRONCE_HTTP_TOKEN"):
        address.parse(given, guarded=False)
    assert address.parse(given, guarded=True)[1] == int(given.rpartition(":")[2])


def test_loopback_has_several_spellings():
    found = [address.parse(given, guarded=False) for given in ("localhost:1", "127.0.0.2:2", "[::1]:3")]
    assert found == [("127.0.0.1", 1), ("127.0.0.2", 2), ("::1", 3)]


def test_a_node_that_may_not_or_cannot_listen_says_so_and_never_joins(mongod):
    with Cluster(mongod) as cluster, socket.create_server(("127.0.0.1", 0)) as taken:
        cluster.write(JOBS)
        for given, token, status, words in [
            # An address kept for documentation: should the check fail, no machine could listen on it.
            ("192.0.2.1:8420", "", 2, "set CRONCE_HTTP_TOKEN"),
            ("127.0.0.1:0", " ", 2, "CRONCE_HTTP_TOKEN is blank"),
            ("8420", "", 2, "write HOST:PORT"),
            (f"127.0.0.1:{taken.getsockname()[1]}", "", 1, "something else listens there"),
        ]:
            result = cluster.cli("start", "--http", given, check=False, env={"CRONCE_HTTP_TOKEN": token})
            assert (result.returncode, words in result.stderr) == (status, True), result.stderr
        assert cluster.db.list_collection_names() == []


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "127.0.0.1.example:80", "[::1", ""]
)
def test_without_a_token_a_foreign_host_is_refused(open_site, host):
    assert open_site.get("/api/jobs", headers={"host": host}).status_code == 403
    assert open_site.post(PAUSE, headers={"host": host, "origin": f"http://{host}"}).status_code == 403
    assert not paused(open_site)


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_without_a_token_a_foreign_origin_is_refused(open_site, origin):
    assert open_site.get("/api/jobs", headers={"origin": origin}).status_code == 403
    assert open_site.post(PAUSE, headers={"origin": origin}).status_code == 403
    assert not paused(open_site)


def test_a_tunnel_to_another_local_port_works_without_a_token(open_site):
    answer = open_site.post(PAUSE, headers={"host": "localhost:9000", "origin": "http://localhost:9000"})
    assert answer.json() == {"changed": 1}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"content-type": "application/x-www-form-urlencoded"}, 415),
        ({"content-type": "multipart/form-data; boundary=x"}, 415),
        ({"content-type": "text/plain"}, 415),
    ],
)
def test_a_remembered_login_does_not_let_a_form_or_another_site_change_anything(guarded, headers, status):
    assert guarded.post(PAUSE, headers=headers, auth=("me", TOKEN)).status_code == status
    assert not paused(guarded)


def test_the_buttons_work_behind_a_proxy_that_rewrites_the_host(guarded):
    headers = BEARER | {"origin": "https://cron.example", "sec-fetch-site": "same-origin"}
    assert guarded.post(PAUSE, headers=headers).json() == {"changed": 1}


def test_nothing_changes_without_post(open_site, shared_cluster):
    changing = [path for method, path in routes(open_site) if method != "get"]
    assert {method for method, _ in routes(open_site)} == {"get", "post"}
    assert PAUSE in changing
    for path in changing:
        assert {open_site.request(method, path).status_code for method in ("GET", "HEAD", "PUT")} == {405}
    assert (paused(open_site), shared_cluster.db.tasks.count_documents({})) == (False, 0)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_refused_before_it_ends(open_site, chunked):
    connection = http.client.HTTPConnection(open_site.url.removeprefix("http://"), timeout=60)
    connection.putrequest("POST", PAUSE)
    connection.putheader("Content-Type", "application/json")
    connection.putheader(*(("Transfer-Encoding", "chunked") if chunked else ("Content-Length", MAX_BODY + 1)))
    connection.endheaders(b"%x\r\n%s\r\n" % (MAX_BODY + 1, b" " * (MAX_BODY + 1)) if chunked else None)
    answer = connection.getresponse()
    assert (answer.status, b"1,024 KiB" in answer.read()) == (413, True)
    connection.close()
    assert not paused(open_site)


def test_a_chunked_body_at_the_limit_is_taken(open_site):
    chunks = iter([b" " * (MAX_BODY - 2), b"{}"])
    answer = open_site.post(
        "/api/jobs/job/cancel", content=chunks, headers={"content-type": "application/json"}
    )
    assert answer.json() == {"cancelled": 0}


def test_what_ails_a_node_stays_text(open_site, shared_cluster):
    nodes, markup = shared_cluster.db.nodes, "<script>alert(1)</script>"
    ailments = [{"part": markup, "cause": f"{markup}\x1b[2J", "of_a_later_release": True}]
    nodes.insert_one(open_site.node.lease() | {"_id": "sick", "name": "sick", "ailments": ailments})
    try:
        for path in ("/", "/nodes", "/jobs/job"):
            page = open_site.get(path).text
            assert "&lt;script&gt;alert(1)" in page and markup not in page, path
        said = shared_cluster.cli("nodes").stdout
        assert f"sick is ailing ({markup}: {markup}\\x1b[2J)." in said
    finally:
        nodes.delete_one({"_id": "sick"})


def test_no_page_may_be_framed_or_load_from_elsewhere(open_site):
    for path in ("/", "/nothing", "/api/jobs"):
        headers = open_site.get(path).headers
        assert {"default-src 'none'", "frame-ancestors 'none'"} <= {
            *headers["content-security-policy"].split("; ")
        }
        assert headers["x-content-type-options"] == "nosniff"
    assert [open_site.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]


def test_a_node_without_http_imports_no_web_library():
    code = "import sys, cronce.cli.main, cronce.node.node; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "cronce.node.session.heartbeat" in loaded
    assert not loaded & {"fastapi", "starlette", "uvicorn", "jinja2", "prometheus_client"}
