"""CRONCE_HTTP_READ_TOKEN, on every route that the app has."""

import re
from unittest.mock import Mock

import pytest

from cronce.web.access import Access
from cronce.web.app import build_app
from tests.support.waiting import wait_for
from tests.web.serving import Site

TOKEN, READ_TOKEN = "everything", "only looking"
READER = {"authorization": f"Bearer {READ_TOKEN}"}
# A node writes to these by itself.
RESTLESS = {"nodes", "catalogs", "meta"}


@pytest.fixture(scope="module")
def site(shared_cluster):
    shared_cluster.write({"job": {"command": "echo said"}})
    site = Site(shared_cluster, "a", token=TOKEN, read_token=READ_TOKEN)
    site.headers["authorization"] = f"Bearer {TOKEN}"
    yield site
    site.close()


def routes_of(router):
    """Also those that the OpenAPI document leaves out."""
    for route in router.routes:
        if included := getattr(route, "original_router", None):
            yield from routes_of(included)
        elif hasattr(route, "methods"):
            yield from ((method, route.path) for method in route.methods)
        else:
            yield from ((method, f"{route.path}/icon.svg") for method in ("GET", "POST"))


def stored(cluster):
    names = set(cluster.db.list_collection_names()) - RESTLESS
    return {name: list(cluster.db[name].find()) for name in names}


def test_a_reader_gets_every_route_that_looks_and_none_that_changes(site, shared_cluster):
    task = site.do("/api/jobs/job/trigger")["task_id"]
    names = {"task_id": task, "run_id": site.finish(task)["run_id"], "node": "a"}
    wait_for(lambda: shared_cluster.lock("job")["status"] == "idle")
    routes = set(routes_of(build_app(Mock(), Access(), "", shared_cluster.uri)))
    described = site.read("/api/openapi.json")["paths"]
    assert len(routes) > sum(map(len, described.values())) > 30
    assert {("POST", "/api/pause-all"), ("GET", "/timeline"), ("GET", "/metrics")} <= routes

    before = stored(shared_cluster)
    for method, route in routes:
        path = re.sub(r"\{(\w+).*?\}", lambda found: names.get(found[1], "job"), route)
        answer = site.request(method, path, headers=READER, follow_redirects=True)
        if method in ("GET", "HEAD"):
            assert (route, answer.status_code) == (route, 200)
        else:
            assert (route, answer.status_code) == (route, 403)
            assert "CRONCE_HTTP_READ_TOKEN can only look" in answer.json()["error"]
    assert stored(shared_cluster) == before
    assert not site.node.lease()["draining"]


def test_with_only_the_read_token_nobody_changes_anything(site, shared_cluster):
    alone = Site(shared_cluster, "alone", read_token=READ_TOKEN)
    pause = "/api/jobs/job/pause"
    assert alone.get("/api/jobs", auth=("me", READ_TOKEN)).status_code == 200
    assert [alone.get(path).status_code for path in ("/api/jobs", "/healthz")] == [401, 200]
    assert [alone.post(pause, headers=each).status_code for each in ({}, site.headers, READER)] == [
        401,
        401,
        403,
    ]
    assert not shared_cluster.lock("job")["paused"]
    alone.close()
    alone.node.stop()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--http", "127.0.0.1:0"], "CRONCE_HTTP_READ_TOKEN is the same as CRONCE_HTTP_TOKEN"),
        (["--http-prefix", "/cron"], "--http-prefix '/cron' does nothing without --http"),
        (["--http-user-header", "X-User"], "--http-user-header 'X-User' does nothing without --http"),
    ],
)
def test_start_refuses_equal_tokens_and_options_that_need_http(site, shared_cluster, flags, words):
    tokens = {"CRONCE_HTTP_TOKEN": TOKEN, "CRONCE_HTTP_READ_TOKEN": TOKEN}
    result = shared_cluster.cli("start", *flags, check=False, env=tokens)
    assert (result.returncode, words in result.stderr, TOKEN in result.stderr) == (2, True, False)
