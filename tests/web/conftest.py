from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.cluster import Cluster
from tests.support.prepare import find_chromium
from tests.web.browsing import log_in, staged


@pytest.fixture(scope="module")
def shared_cluster(mongod):
    """For a module whose tests each use jobs of their own, and so need not each start a node."""
    with Cluster(mongod) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def browser():
    """For one module at a time: while Playwright lives, this thread can run no other event loop."""
    path = find_chromium()
    assert path, "Chromium is missing; run `python -m tests.support.prepare`"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page of a site. The test fails if a script breaks, or if anything is asked of another host."""
    contexts, mishaps = [], []

    def visit(site, path="/", **options):
        contexts.append(browser.new_context(base_url=site.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", mishaps.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and mishaps.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(f"{site.url}/") or mishaps.append(sent.url))
        page.goto(path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert mishaps == []


@pytest.fixture(scope="module", params=["proxied", pytest.param("direct", marks=pytest.mark.slow)])
def stage(request, mongod, tmp_path_factory):
    """With the module's CONFIG."""
    folder, proxied = tmp_path_factory.mktemp("nginx"), request.param == "proxied"
    with staged(mongod, request.module.CONFIG, folder, proxied=proxied) as stage:
        yield stage


@pytest.fixture
def look(visit, stage):
    """Opens a page of the stage, logged in."""
    return partial(log_in, visit, stage)
