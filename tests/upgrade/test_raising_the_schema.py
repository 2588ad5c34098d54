"""Nothing new is stored while an older node is live."""

import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from cronce import Client, DatabaseError, UsageError
from cronce.store import upgrade
from tests.support.cluster import CRONCE
from tests.support.points import Point, marked
from tests.support.waiting import wait_for
from tests.upgrade import next_release
from tests.upgrade.next_release import use_feature
from tests.upgrade.releases import RELEASES

UNRAISED = {"_id": "schema", "version": 1}
RAISED = {"_id": "schema", "version": next_release.VERSION}


@pytest.fixture(autouse=True)
def as_the_next_release(cluster):
    cluster.write({"job": {"command": cluster.ledger.command()}})
    with next_release.in_this_process(), marked():
        yield


@pytest.fixture
def nobody_is_joining(monkeypatch):
    monkeypatch.setattr(upgrade, "TIME_TO_JOIN", 0.1)


@pytest.fixture(
    params=[None, *(pytest.param(each, marks=pytest.mark.slow) for each in RELEASES)],
    ids=lambda release: str(release or "today"),
)
def old_command(request):
    """Today's nodes are as old as any to the next release, and need no installing."""
    return request.param.command() if request.param else CRONCE


def stamp(cluster):
    return cluster.db.meta.find_one({"_id": "schema"})


def add_old_lease(cluster, expires_in):
    lease = {"name": "old", "host": "db1", "version": "0.1.0", "schema_version": 1}
    cluster.db.nodes.insert_one(lease | {"expires_at": datetime.fromtimestamp(time.time() + expires_in, UTC)})


def die_half_way(cluster):
    caller = subprocess.Popen([*next_release.COMMAND, "use-feature"], cwd=cluster.folder, env=cluster.env)
    wait_for(lambda: "raising" in (stamp(cluster) or {}), 60)
    caller.kill()
    caller.wait()


def test_a_feature_waits_for_the_old_nodes_and_then_shuts_them_out(cluster, old_command, nobody_is_joining):
    new = cluster.start("new", command=next_release.COMMAND)
    assert stamp(cluster) == UNRAISED
    old = cluster.start_all("old-a", "old-b", command=old_command)

    with pytest.raises(UsageError) as refusal:
        use_feature(cluster.uri)
    where = f"({old[0].lease()['version']} on {socket.gethostname()})"
    assert str(refusal.value) == (
        "`novelty` cannot be used while older nodes are live; "
        f"first upgrade or stop old-a {where}, old-b {where}"
    )
    assert stamp(cluster) == UNRAISED

    assert [node.stop() for node in old] == [0, 0]
    use_feature(cluster.uri)
    assert stamp(cluster) == RAISED

    again = cluster.start("old-a", command=old_command, wait=False)
    assert again.wait() == 1
    assert "upgrade Cronce" in again.log()
    assert [lease["pid"] for lease in cluster.db.nodes.find()] == [new.pid]


def test_a_node_that_checked_before_the_raise_and_joins_after_it_undoes_it(cluster, old_command):
    proxy = cluster.proxy()
    # An earlier release has no points. Its first write to `nodes` is its lease.
    joining = proxy.delay_requests(lambda command: command.get("update") == "nodes", 1.5, times=1)
    node = cluster.start("slow", proxy=proxy, command=old_command, wait=False)
    wait_for(lambda: joining.hits, 60)

    with pytest.raises(UsageError, match="upgrade or stop slow "):
        use_feature(cluster.uri)

    assert stamp(cluster) == UNRAISED
    node.wait_until_ready()


def test_an_expired_lease_is_ended_so_that_no_renewal_revives_it(cluster, nobody_is_joining):
    add_old_lease(cluster, expires_in=-1)

    use_feature(cluster.uri)

    assert stamp(cluster) == RAISED
    assert list(cluster.db.nodes.find()) == []


def test_the_next_caller_finishes_for_one_that_died(cluster, nobody_is_joining):
    die_half_way(cluster)
    use_feature(cluster.uri)
    assert stamp(cluster) == RAISED


def test_the_next_caller_undoes_it_if_an_old_node_had_slipped_in(cluster):
    die_half_way(cluster)
    add_old_lease(cluster, expires_in=600)

    with pytest.raises(UsageError, match=r"old \(0.1.0 on db1\)"):
        use_feature(cluster.uri)

    assert stamp(cluster) == UNRAISED


def test_callers_at_once_all_get_through(cluster, nobody_is_joining):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(use_feature, [cluster.uri] * 6))
    assert stamp(cluster) == RAISED


def test_a_late_write_does_not_settle_what_another_caller_has_undone(cluster, nobody_is_joining):
    proxy = cluster.proxy()
    settling = proxy.delay_requests(Point.SETTLE_RAISING, times=1)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(use_feature, cluster.server.uri(cluster.db.name, port=proxy.port))
        wait_for(lambda: settling.hits)
        add_old_lease(cluster, expires_in=600)
        with pytest.raises(UsageError):
            use_feature(cluster.uri)
        # The same version is being raised anew, and the old lease is yet to be noticed.
        cluster.db.meta.replace_one(UNRAISED, RAISED | {"raising": {"from": 1, "token": "another"}})
        proxy.heal()

        with pytest.raises(UsageError):
            slow.result()
    assert stamp(cluster) == UNRAISED


def test_a_late_write_does_not_unsettle_what_another_caller_has_raised(cluster, nobody_is_joining):
    proxy = cluster.proxy()
    raising = proxy.delay_requests(Point.BEGIN_RAISING, times=1)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(use_feature, cluster.server.uri(cluster.db.name, port=proxy.port))
        wait_for(lambda: raising.hits)
        use_feature(cluster.uri)
        # The lease of a node that gave up on joining can land at any time.
        add_old_lease(cluster, expires_in=600)
        proxy.heal()

        slow.result()
    assert stamp(cluster) == RAISED


def test_a_client_that_meets_a_new_state_before_its_next_check_says_to_upgrade(cluster):
    with Client(cluster.uri) as client:
        assert client.history() == []
        cluster.db.meta.replace_one({"_id": "schema"}, {"version": next_release.VERSION + 1}, upsert=True)
        cluster.db.runs.insert_one({"job": "job", "state": "novel", "is_item": False})
        with pytest.raises(DatabaseError, match=r"(?i)upgrade"):
            client.history()


def test_once_raised_it_costs_one_read(cluster, nobody_is_joining):
    use_feature(cluster.uri)
    proxy = cluster.proxy()
    requests = proxy.count_requests(lambda command: command["$db"] == cluster.db.name)

    use_feature(cluster.server.uri(cluster.db.name, port=proxy.port))

    assert requests.hits == 2  # The first is the check that every connection makes.


def test_a_database_that_came_back_empty_is_raised_again(cluster, nobody_is_joining):
    use_feature(cluster.uri)
    cluster.server.client.drop_database(cluster.db.name)

    use_feature(cluster.uri)

    assert stamp(cluster) == RAISED
    assert "by_state" in cluster.db.tasks.index_information()
