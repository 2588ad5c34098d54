import pytest

from cronce import Client


@pytest.fixture
def client(cluster):
    with Client(cluster.uri) as client:
        yield client
