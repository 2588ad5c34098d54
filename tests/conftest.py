from collections.abc import Iterator

import pytest

from tests.support import servers
from tests.support.cluster import Cluster

pytest_plugins = ["tests.support.scheduling"]


@pytest.fixture(scope="session")
def mongod() -> Iterator[servers.Server]:
    """A one-member replica set that tests share. A test that harms its server starts its own."""
    with servers.replica_set(shared=True) as server:
        yield server


@pytest.fixture
def cluster(mongod: servers.Server) -> Iterator[Cluster]:
    with Cluster(mongod) as cluster:
        yield cluster


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item):
    report = yield
    if report.failed and report.when == "call":
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Cluster):
                report.sections.append(("node logs", value.logs()))
    return report
