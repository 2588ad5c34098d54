import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
def shared_cluster(mongod):
    """For a module whose tests each use jobs of their own, and so need not each start a node."""
    with Cluster(mongod) as cluster:
        yield cluster
