"""Keeping the driver from retrying writes on a standalone server, which has no retryable writes.

It retries one that was waiting when the pool was cleared, gives up once it has a connection, and raises the
old error there. That counts as a new failure and clears the pool again, so busy writers never recover.
"""

from pymongo.server_type import SERVER_TYPE

from cronce.store.connection import Database


def stop_retries_if_standalone(db: Database) -> None:
    """Only a client that has reached its server can tell, and the option has no setter."""
    servers = db.client.topology_description.server_descriptions().values()
    if any(server.server_type == SERVER_TYPE.Standalone for server in servers):
        vars(db.client.options)["_ClientOptions__retry_writes"] = False
