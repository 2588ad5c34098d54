"""What `cronce doctor` says of MongoDB's arrangements, and of servers that only imitate it."""

import asyncio
import json
import re
from pathlib import Path

import pymongo
import pytest
from pymongo.errors import PyMongoError

import cronce.store
from cronce.operations.doctor import examine
from cronce.operations.server_checks import judge_arrangement
from cronce.store.server import Server
from tests.support import servers
from tests.support.clocks import WrongClock
from tests.support.cluster import Cluster
from tests.support.rewriter import Rewriter


def doctor(cluster, uri=None):
    """The findings about MongoDB that are not `ok`."""
    findings = asyncio.run(examine(cluster.write({}), uri or cluster.uri))
    assert {"mongodb", "configuration"} <= {found.check for found in findings}
    return [
        f"{found.result} {found.check}: {found.detail}"
        for found in findings
        if found.result != "ok" and found.check not in ("configuration", "zone data")
    ]


def doctor_through(cluster, options="", **changes):
    with Rewriter(cluster.server.port, **changes) as imitation:
        return doctor(cluster, cluster.server.uri(cluster.db.name, port=imitation.port) + options)


def test_a_real_server_is_sent_every_operator_that_the_store_uses_and_is_left_as_it_was(cluster):
    source = "".join(path.read_text() for path in Path(cronce.store.__file__).parent.glob("*.py"))
    operators = set(re.findall(r'"(\$[a-zA-Z]+)":', source) + re.findall(r'"(\$\$[A-Z]+)', source))
    assert {"$expr", "$$NOW", "$facet", "$currentDate"} <= operators
    with Rewriter(cluster.server.port) as witness:
        assert doctor(cluster, cluster.server.uri(cluster.db.name, port=witness.port)) == []
    sent = b"".join(witness.requests)
    untried = {name for name in operators if f"{name}\0".encode() not in sent}
    assert not untried, "add a trial to store/features.py"
    assert cluster.db.list_collection_names() == []


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        pytest.param(
            {"requests": {b"$facet": b"$fecat", b"$lookup": b"$loukop", b"$changeStream": b"$chengeStraam"}},
            [
                r"failed queries: \$facet: MongoDB refused: Unrecognized pipeline stage",
                r"failed queries: \$lookup with a pipeline: MongoDB refused",
                r"warning queries: change streams: MongoDB refused: .*, so nodes poll for tasks",
            ],
            id="stages are refused",
        ),
        pytest.param(
            {"requests": {b"$$NOW": b"$none"}},
            [
                r"failed queries: \$\$NOW: the server answered \[\] instead of \[2\]",
                r"warning queries: one clock: \$\$NOW is not a time",
            ],
            id="$$NOW is silently nothing",
        ),
        pytest.param(
            {"requests": {b"unique\0\1": b"unique\0\0"}, "replies": {b"expireAfter": b"ignoreAfter"}},
            [
                f"failed queries: {kind} indexes: the server answered"
                for kind in ("TTL", "partial", "unique sparse")
            ],
            id="index options are ignored",
        ),
        pytest.param(
            {"requests": {b"sparse\0\1": b"sparse\0\0"}},
            [r"failed queries: unique sparse indexes: the server answered \[1, 4\] instead of \[1\]"],
            id="missing fields collide",
        ),
        pytest.param(
            {"replies": {b"operationTime": b"somethingElse", b"writeConcernError": b"somethingElseHere"}},
            ["failed queries: causal sessions: ", "warning queries: write concerns: .* double a run"],
            id="sessions and concerns are ignored",
        ),
        pytest.param(
            {"requests": {b"level\0\t\0\0\0majority": b"level\0\t\0\0\0minority"}},
            ["failed mongodb: MongoDB refused: .*minority"],
            id="majority reads are refused",
        ),
        pytest.param(
            {"replies": {b"localTime": b"localDime"}},
            ["failed clock: this server's `hello` has no localTime"],
            id="it tells no time",
        ),
    ],
)
def test_what_an_imitation_lacks_is_named(cluster, changes, said):
    found = doctor_through(cluster, **changes)
    assert len(found) == len(said) and all(map(re.match, said, found)), found
    assert cluster.db.list_collection_names() == []


def test_a_server_without_retryable_writes_passes_with_the_option_that_doctor_advises(cluster):
    changes = {b"txnNumber": b"txnLumber"}
    refusal, rest = doctor_through(cluster, requests=changes)
    assert re.match("failed queries: retryable writes: .*; put retryWrites=false in the URI", refusal)
    assert "more could not be tried" in rest
    assert doctor_through(cluster, "&retryWrites=false", requests=changes) == []


def test_a_scratch_collection_that_cannot_be_dropped_is_named(cluster):
    (found,) = doctor_through(cluster, requests={b"\2drop\0": b"\2drip\0"})
    (name,) = cluster.db.list_collection_names()
    assert found.startswith(f"warning permissions: the scratch collection {name} could not be dropped")


@pytest.mark.parametrize(
    ("with_data", "arbiters", "stalls"),
    [(2, 1, True), (3, 0, False), (3, 1, True), (3, 2, True), (4, 1, False), (4, 2, True), (5, 2, False)],
)
def test_arbiters_are_warned_of_where_a_majority_needs_every_member_with_data(with_data, arbiters, stalls):

    finding = judge_arrangement(Server((8, 0, 0), False, with_data, 0, arbiters))
    assert (finding.result, "writes stall" in finding.detail) == ("warning" if stalls else "ok", stalls)


@pytest.mark.slow
def test_a_user_with_only_read_write_is_warned_of_an_arbiter_and_rightly():
    with servers.secured(arbiter=True) as server, Cluster(server) as cluster:
        uri = server.add_user(cluster.db.name)
        cluster.write({"job": {"command": "true"}})
        (found,) = (
            found for found in cluster.json("doctor", "--mongo-uri", uri) if found["check"] == "mongodb"
        )
        assert found["result"] == "warning"
        assert "3 members with 1 arbiter, so writes stall" in found["detail"]

        server.members[1].kill()
        with pytest.raises(PyMongoError) as stalled, pymongo.timeout(2):
            cluster.db.mine.insert_one({})
        assert stalled.value.timeout
        result = cluster.cli("doctor", "--json", "--mongo-uri", uri, check=False)
        failed = [found["detail"] for found in json.loads(result.stdout) if found["result"] == "failed"]
        assert (result.returncode, failed[0].partition(":")[0]) == (1, "majority writes")
        assert cluster.db.list_collection_names() == ["mine"]


@pytest.mark.slow
def test_three_members_pass_with_one_down():
    with servers.three_members() as server, Cluster(server) as cluster:
        primary = server.primary()
        next(member for member in server.members if member is not primary).kill()
        assert doctor(cluster) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arrangement", "said"),
    [
        (servers.oldest, []),
        (servers.standalone, ["warning mongodb: .* standalone", "warning queries: change streams"]),
    ],
)
def test_nothing_fails_on(arrangement, said):
    with arrangement() as server, Cluster(server) as cluster:
        found = doctor(cluster)
        assert len(found) == len(said) and all(map(re.match, said, found)), found


@pytest.mark.slow
def test_jobs_run_through_a_router_and_doctor_says_whose_clock_counts():
    with servers.sharded() as server, Cluster(server) as cluster:
        (found,) = doctor(cluster)
        assert re.match(r"warning mongodb: .* \$\$NOW is each router's own clock", found)
        cluster.write({"job": {"every": "1s", "command": cluster.ledger.command()}})
        cluster.start("a")
        cluster.ledger.wait_for_starts("job", 2)


@pytest.mark.slow
def test_a_router_with_a_wrong_clock_is_found_out(tmp_path):
    clock = WrongClock(tmp_path / "clock", 30)
    # MongoDB 8 hangs under libfaketime.
    with servers.sharded(servers.OLDEST_VERSION, clock.env) as server, Cluster(server) as cluster:
        try:
            # $$NOW agrees with the time that the router tells, but the shard stamps another.
            said = r"warning queries: one clock: \$currentDate is (29|30)s from"
            assert re.match(said, doctor(cluster)[-1])
        finally:
            server.stop()  # If it were killed, libfaketime would leave its shared memory.
