"""The checks of `cronce doctor` that need MongoDB."""

import time
from collections.abc import Iterator
from pathlib import Path

from cronce.errors import CronceError
from cronce.operations.connection import Connection, find_uri
from cronce.operations.finding import Finding, Grade
from cronce.store.database import Store
from cronce.store.probe import Probed
from cronce.store.server import Server
from cronce.text import counted

OLDEST_MONGODB = (5, 0)


async def examine_server(path: Path | None, uri: str | None) -> tuple[list[Finding], set[str]]:
    """Also returns the versions of the zone data on the live nodes."""
    findings: list[Finding] = []
    zones: set[str] = set()
    check = "mongodb"
    try:
        connection = Connection(find_uri(uri, path))
        try:
            findings.append(judge_arrangement(await connection.call(Store.describe_server)))
            check = "clock"
            findings.append(await connection.call(_clock))
            check = "permissions"
            findings += _queries(await connection.call(Store.probe))
            if all(found.result is not Grade.FAILED for found in findings):
                check = "mongodb"
                zones = await connection.call(_zone_versions)
        finally:
            await connection.close()
    except CronceError as error:
        findings.append(Finding(check, Grade.FAILED, str(error)))
    return findings, zones


def judge_arrangement(server: Server) -> Finding:
    version = ".".join(map(str, server.version))
    if server.version < OLDEST_MONGODB:
        return Finding("mongodb", Grade.FAILED, f"version {version} is too old; Cronce needs 5.0 or later")
    result, shape = Grade.WARNING, f"a replica set of {counted(server.members, 'member')}"
    if server.is_router:
        shape = (
            "a sharded cluster, where $$NOW is each router's own clock; "
            "run NTP on every mongos and shard, and leave Cronce's collections unsharded"
        )
    elif not server.members:
        shape = "standalone, so nodes poll for tasks and nothing runs while it is down"
    elif server.arbiters and server.write_majority == server.electable:
        unless = " (unless members with priority 0 vote)" if server.passive else ""
        shape += (
            f" with {counted(server.arbiters, 'arbiter')}, so writes stall and nothing runs while any one "
            f"member with data is down{unless}; replace each arbiter with a member that holds data"
        )
    else:
        result = Grade.OK
    return Finding("mongodb", result, f"version {version}, {shape}")


async def _clock(store: Store) -> Finding:
    before = time.time()
    theirs = (await store.now()).timestamp()
    ahead = (before + time.time()) / 2 - theirs
    detail = f"{abs(ahead):.3f}s {'ahead of' if ahead > 0 else 'behind'} MongoDB's"
    if abs(ahead) < 1:
        return Finding("clock", Grade.OK, detail)
    return Finding(
        "clock", Grade.WARNING, f"{detail}; slots follow MongoDB's, but jobs see this one. Check NTP"
    )


def _queries(probed: Probed) -> Iterator[Finding]:
    if probed.left_behind:
        detail = f"the scratch collection {probed.left_behind} could not be dropped; drop it by hand"
        yield Finding("permissions", Grade.WARNING, detail)
    elif not probed.untried:
        yield Finding("permissions", Grade.OK, "this user can write, and create indexes")
    for feature, reason in probed.gaps:
        advice = ", so ".join(filter(None, (reason, feature.otherwise)))
        detail = "; ".join(filter(None, (f"{feature.name}: {advice}", feature.fix)))
        yield Finding("queries", Grade.WARNING if feature.otherwise else Grade.FAILED, detail)
    if probed.untried:
        yield Finding("queries", Grade.FAILED, f"{probed.untried} more could not be tried; mend that first")
    elif not probed.gaps:
        yield Finding("queries", Grade.OK, "every kind of query and index that Cronce uses works")


async def _zone_versions(store: Store) -> set[str]:
    return {lease.identity.tzdata for lease in await store.leases.all() if not lease.expired}
