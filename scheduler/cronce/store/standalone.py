"""Keeping the driver from retrying writes on a standalone server, which has no retryable writes.

It retries one that was waiting when the pool was cleared, gives up once it has a connection, and raises the
old error there. That counts as a new failure and clears the pool again, so busy writers never recover.
"""

from pymongo.server_type import SERVER_TYPE

from cronce.store.connection import Database


def fit_write_retries(db: Database, *, wanted: bool) -> None:
    """To the server that the client last reached, which may be converted either way. There is no setter."""
    if servers := db.client.topology_description.known_servers:
        standalone = any(server.server_type == SERVER_TYPE.Standalone for server in servers)
        vars(db.client.options)["_ClientOptions__retry_writes"] = wanted and not standalone
