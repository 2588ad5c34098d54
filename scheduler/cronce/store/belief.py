"""What a client believes about MongoDB, and whether a failure may be the fault of that belief."""

from typing import NamedTuple
from urllib.parse import unquote

from pymongo import errors
from pymongo.topology_description import TopologyDescription
from pymongo.uri_parser import split_hosts

_WHEN_SUSPECT = 1.0
_IN_AN_OUTAGE = 30.0

Address = tuple[str, int | None]


class Belief(NamedTuple):
    has_primary: bool = False
    rejects_a_server: bool = False
    """One answers, and the client will not have it: as a stale primary, or as a member of another set."""
    ignores_a_seed: bool = False
    """It no longer asks at an address that a new client would begin with."""
    is_tied_to_a_follower: bool = False
    """It talks to one server only, which takes no writes."""


def belief_of(topology: TopologyDescription, seeds: frozenset[Address]) -> Belief:
    servers = topology.server_descriptions()
    has_primary = any(server.is_writable for server in servers.values())
    faults = [server.error for server in servers.values() if server.error]
    return Belief(
        has_primary,
        any(not isinstance(fault, errors.ConnectionFailure | OSError) for fault in faults),
        not seeds <= servers.keys(),
        topology.topology_type_name == "Single" and topology.has_known_servers and not has_primary,
    )


def primary_of(topology: TopologyDescription) -> frozenset[object]:
    """Differs after each election and each restart. Empty if the client knows of none."""
    return frozenset(
        (server.address, server.election_id, (server.topology_version or {}).get("processId"))
        for server in topology.server_descriptions().values()
        if server.is_writable
    )


def seeds_of(uri: str) -> frozenset[Address]:
    """The name in a `mongodb+srv://` URI is no server's, so it counts as ignored: DNS may have changed."""
    hosts = uri.partition("://")[2].partition("?")[0].partition("/")[0].rpartition("@")[2]
    return frozenset(split_hosts(unquote(hosts), 27017))


def is_worth_a_new_client(belief: Belief, *, timed_out: bool, failing_for: float, tried_ago: float) -> bool:
    """A MongoDB that is down or slow is spared them, but for a rare one against what nobody foresaw."""
    if belief.has_primary:
        suspect = not timed_out  # It refuses something, such as a time signed with another set's key.
    else:
        suspect = belief.rejects_a_server or belief.ignores_a_seed or belief.is_tied_to_a_follower
    return tried_ago >= _WHEN_SUSPECT if suspect else min(failing_for, tried_ago) >= _IN_AN_OUTAGE
