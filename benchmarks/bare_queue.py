"""A queue reduced to its writes, with no leases or worker processes.

The nodes split the messages. Each claims a thousand, runs them, stores their history and marks them done.
"""

import signal
import sys
import time
from datetime import UTC, datetime

from pymongo import MongoClient
from pymongo.database import Database

from benchmarks.probe import note

_BATCH = 1000


def fill(db: Database, tasks: int, nodes: int) -> None:
    db.messages.create_index(["state", "turn", "_id"])
    db.create_collection("history")
    db.messages.insert_many(
        {"_id": number, "state": "ready", "turn": number % nodes, "attempt": 0, "payload": str(number)}
        for number in range(tasks)
    )


def drain(db: Database, position: int) -> None:
    ours = {"state": "ready", "turn": position}
    while batch := db.messages.find(ours, sort=[("_id", 1)], limit=_BATCH, batch_size=_BATCH).to_list():
        among = {"_id": {"$in": [message["_id"] for message in batch]}}
        claim = {"$set": {"state": "running", "owner": position}, "$inc": {"attempt": 1}}
        db.messages.update_many(among | {"state": "ready"}, claim, hint="_id_")
        for message in batch:
            note(time.time(), message["payload"])
        ended = datetime.now(UTC)
        record = {"job": "task", "state": "succeeded", "finished_at": ended, "expires_at": ended}
        db.history.insert_many({"_id": f"{message['_id']}.1"} | record for message in batch)
        db.messages.update_many(among, {"$set": {"state": "done", "expires_at": ended}}, hint="_id_")


def main(uri: str, position: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    db = MongoClient(uri, w="majority", journal=True, readConcernLevel="majority").get_database()
    db.command("ping")
    print("ready", flush=True)
    signal.sigwait([signal.SIGUSR2])
    drain(db, position)
    signal.pause()  # Its processor time is yet to be read.


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
