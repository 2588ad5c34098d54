"""What a server says of itself to any user."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from cronce.errors import DatabaseError
from cronce.store.connection import Database


class Server(NamedTuple):
    version: tuple[int, ...]
    is_router: bool
    electable: int
    """Members that can become primary. Each has data and a vote."""
    passive: int
    """Members with priority 0, which may have no vote. Hidden members are not told of at all."""
    arbiters: int

    @property
    def members(self) -> int:
        return self.electable + self.passive + self.arbiters

    @property
    def write_majority(self) -> int:
        """How many members must store a write. Arbiters raise the number, and store nothing."""
        return min((self.electable + self.arbiters) // 2 + 1, self.electable)


async def describe(db: Database) -> Server:
    hello, build = await db.command("hello"), await db.command("buildInfo")
    return Server(
        tuple(map(int, re.findall("[0-9]+", build["version"])[:3])),
        hello.get("msg") == "isdbgrid",
        *(len(hello.get(role, ())) for role in ("hosts", "passives", "arbiters")),
    )


async def now(db: Database) -> datetime:
    moment: datetime | None = (await db.command("hello")).get("localTime")
    if moment is None:
        raise DatabaseError("this server's `hello` has no localTime, which slots follow; use a real MongoDB")
    return moment.replace(tzinfo=UTC)
