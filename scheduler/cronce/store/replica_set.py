"""Making freshly started local servers into a replica set."""

import time
from collections.abc import Sequence
from typing import Any

from pymongo import MongoClient
from pymongo.errors import OperationFailure, PyMongoError

from cronce.errors import DatabaseError

_ALREADY_INITIALIZED = 23


def form_replica_set(name: str, members: Sequence[str], timeout: float = 90, **client_options: Any) -> None:
    """Return once there is a primary. Data that was last served at other addresses is adopted."""
    deadline = time.monotonic() + timeout
    client: MongoClient[dict[str, Any]] = MongoClient(
        members[0], directConnection=True, timeoutMS=15_000, **client_options
    )
    configured, obstacle = False, "no primary was elected"
    with client:
        while time.monotonic() < deadline:
            try:
                if not configured:
                    _configure(client, name, members)
                    configured = True
                hello = client.admin.command("hello")
                if hello["isWritablePrimary"] or hello.get("primary") in members[1:]:
                    return
            except PyMongoError as error:
                obstacle = str(error)
            time.sleep(0.05)
    raise DatabaseError(f"MongoDB at {members[0]} did not become a replica set in {timeout:g}s: {obstacle}")


def _configure(client: MongoClient[dict[str, Any]], name: str, members: Sequence[str]) -> None:
    wanted = [{"_id": position, "host": address} for position, address in enumerate(members)]
    try:
        client.admin.command("replSetInitiate", {"_id": name, "members": wanted})
    except OperationFailure as error:
        if error.code != _ALREADY_INITIALIZED:
            raise
        config = client.admin.command("replSetGetConfig")["config"]
        if [member["host"] for member in config["members"]] != list(members):
            client.admin.command("replSetReconfig", config | {"members": wanted}, force=True)
