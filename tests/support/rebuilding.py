"""Putting another MongoDB at the address of one that clients know."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from cronce.local.mongod import REPLICA_SET
from cronce.store.replica_set import form_replica_set
from tests.support.servers import Member, Server
from tests.support.waiting import wait_for


def discovering_uri(server: Server, database: str = "cronce", *, named: bool = True) -> str:
    """With `directConnection` the driver would not judge the primary at all."""
    hosts = ",".join(member.address for member in server.members)
    return f"mongodb://{hosts}/{database}" + (f"?replicaSet={REPLICA_SET}" if named else "")


def direct(member: Member) -> MongoClient:
    return MongoClient(member.address, directConnection=True, timeoutMS=20_000)


def hold_elections(member: Member, count: int = 2) -> None:
    """In a set of one. It raises the set's version too, which is what counts before MongoDB 6."""
    with direct(member) as client:
        admin = client.admin
        for _ in range(count):
            config = admin.command("replSetGetConfig")["config"]
            admin.command("replSetReconfig", config | {"version": config["version"] + 1})
            before = admin.command("hello")["electionId"]
            with suppress(PyMongoError):
                admin.command("replSetStepDown", 60, force=True)
            admin.command("replSetFreeze", 0)

            def elected(before=before) -> bool:
                hello = admin.command("hello")
                return hello["isWritablePrimary"] and hello["electionId"] > before

            wait_for(elected, 60, tolerate=(PyMongoError,))


def rebuild(members: Sequence[Member], name: str | None = REPLICA_SET) -> None:
    """Empty, as a set of this name or as a standalone server."""
    for member in members:
        member.kill()
        shutil.rmtree(member.folder / "data")
        if "--replSet" in member.options:
            at = member.options.index("--replSet")
            del member.options[at : at + 2]
        member.options += ["--replSet", name] if name else []
        member.start(may_move=False)
    if name:
        form_replica_set(name, [member.address for member in members])


def back_up(member: Member) -> None:
    member.stop()
    shutil.copytree(member.folder / "data", member.folder / "backup")
    member.start(may_move=False)


def restore(member: Member) -> None:
    member.kill()
    shutil.rmtree(member.folder / "data")
    shutil.copytree(member.folder / "backup", member.folder / "data")
    member.start(may_move=False)
