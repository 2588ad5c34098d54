"""Raising the schema version, which comes before storing what an older node would mishandle.

    { _id: "schema", version: 2,           // a node that reads less refuses to join
      raising: {from: 1, token, used_at} } // until it is certain that none has slipped in

A node checks the version, then writes its lease, and does not check again while it keeps that. So nothing
new is stored until the leases have been read once more, after any such write has landed. Whoever finds
`raising` may finish or undo it. Both are conditional on its token, so only one of them happens.
"""

import asyncio

from cronce.errors import UsageError
from cronce.store import schema
from cronce.store.claims import new_token
from cronce.store.connection import Database, Doc, Session, in_order
from cronce.store.leases import Leases

# Every release gives up on joining 4 s after it began to check the version.
TIME_TO_JOIN = 5.0


async def require_version(db: Database, version: int, feature: str) -> None:
    """Returns once no node that reads less is live or can join. Raises, naming them, while some are live.

    The first call takes `TIME_TO_JOIN`. Later ones are one read: nothing is remembered, since a database
    can come back empty or from a backup.
    """
    assert version <= schema.VERSION, "this Cronce would shut itself out"
    while _settled(stamp := await _read(db)) < version:
        if older := await _nodes_below(db, version):
            if stamp["version"] >= version:
                await _undo(db, stamp)
            raise UsageError(_refusal(feature, older))
        if stamp["version"] < version:
            await _begin(db, stamp, version)
        else:
            await _conclude(db, stamp)


def _settled(stamp: Doc) -> int:
    return int(stamp["raising"]["from"] if "raising" in stamp else stamp["version"])


def _as_read(stamp: Doc) -> Doc:
    token = stamp["raising"]["token"] if "raising" in stamp else None
    return {"_id": "schema", "version": stamp["version"], "raising.token": token}


async def _read(db: Database) -> Doc:
    while (stamp := await schema.read(db)) is None:
        await schema.prepare(db)
    return stamp


async def _begin(db: Database, stamp: Doc, version: int) -> None:
    raising = {"from": _settled(stamp), "token": new_token()}
    await db.meta.update_one(_as_read(stamp), {"$set": {"version": version, "raising": raising}})


async def _conclude(db: Database, stamp: Doc) -> None:
    # From our own read, not from a stored time: that would be from before nodes could see the new version.
    await asyncio.sleep(TIME_TO_JOIN)
    async with in_order(db) as session:
        # After a write, the leases cannot come from a primary that has been deposed.
        touch = {"$currentDate": {"raising.used_at": True}}
        if not (await db.meta.update_one(_as_read(stamp), touch, session=session)).matched_count:
            return
        older = await _nodes_below(db, stamp["version"], session)
    if older:
        await _undo(db, stamp)
    else:
        await _settle(db, stamp)


async def _settle(db: Database, stamp: Doc) -> None:
    await db.meta.update_one(_as_read(stamp), {"$unset": {"raising": ""}})


async def _undo(db: Database, stamp: Doc) -> None:
    """Nothing new has been stored, so the older nodes may restart and rejoin as before."""
    await db.meta.update_one(
        _as_read(stamp), {"$set": {"version": _settled(stamp)}, "$unset": {"raising": ""}}
    )


async def _nodes_below(db: Database, version: int, session: Session = None) -> list[Doc]:
    """Only the fields that every release's lease has."""

    async def read() -> list[Doc]:
        older, fields = {"schema_version": {"$lt": version}}, ["name", "version", "host"]
        return await db.nodes.find(older, fields, sort=[("name", 1)], session=session).to_list()

    # Expired is not enough, since a blocked renewal can still land. Without its lease a node must rejoin.
    for lease in await read():
        await Leases(db).end_if_expired(lease["_id"])
    return await read()


def _refusal(feature: str, older: list[Doc]) -> str:
    nodes = ", ".join(f"{lease['name']} ({lease['version']} on {lease['host']})" for lease in older)
    return f"{feature} cannot be used while older nodes are live; first upgrade or stop {nodes}"
