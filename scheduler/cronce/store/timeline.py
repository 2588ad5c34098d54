"""The records in `runs` that were on a node in a range of time.

Those that began in the range are in order by `recorded_at`. Of the earlier ones, a brief run began just
before it, one that goes on is `running`, and a long one has `lasted_under`, which says how far back to look.
"""

from datetime import datetime, timedelta

from cronce.model.listing import Cursor, Filter, Place
from cronce.model.run import RunBrief, RunState
from cronce.store import schema
from cronce.store.connection import Database, Doc
from cronce.store.run_documents import BRIEF, LONG, read_brief
from cronce.store.searches import (
    Records,
    Route,
    Search,
    Span,
    matching,
    moment_after,
    read_in_order,
    routes_for,
)
from cronce.text import utc

# A start is timed by a node, and a claim by MongoDB.
_CLOCKS_DIFFER = timedelta(seconds=1)
_UNMARKED, _UNMARKED_OF_THE_PRESENT = 10_000, 1000
"""Release 1 does not mark long runs, so these are looked for among so many records before the range.

Fewer for a range with no end, which is the page that people leave open.
"""


class Timeline:
    def __init__(self, db: Database) -> None:
        self._runs = db.runs

    async def read(
        self, which: Filter, since: datetime, until: datetime, limit: int, cursor: Cursor | None
    ) -> list[RunBrief]:
        """Newest first."""
        match, span, placed = matching(which), Span(since, until + _CLOCKS_DIFFER), _placed(since, until)
        routes = await routes_for(self._runs, match, span.beyond(cursor))
        searches = [route.search(match, span.match, placed) for route in routes]
        docs = await read_in_order(self._runs, searches, BRIEF, limit, cursor)
        if len(docs) < limit:
            earlier = await begun_before(self._runs, which, since, placed)
            docs += await read_in_order(self._runs, earlier, BRIEF, limit - len(docs), cursor)
        return [read_brief(doc) for doc in docs]

    async def longest_at(self, which: Filter, moment: datetime, limit: int) -> list[RunBrief]:
        """Of those that had begun before the moment and had not ended, the oldest first."""
        searches = await begun_before(self._runs, which, moment, _placed(moment, moment))
        from_the_oldest = Cursor(Place(utc(0), ""), backwards=True)
        return [
            read_brief(doc)
            for doc in await read_in_order(self._runs, searches, BRIEF, limit, from_the_oldest)
        ]


async def begun_before(runs: Records, which: Filter, moment: datetime, placed: Doc) -> list[Search]:
    """For the records from before the moment that may have lasted until it. `placed` says which did."""
    match, unmarked = matching(which), _UNMARKED if which.end else _UNMARKED_OF_THE_PRESENT
    before, earlier = {"recorded_at": {"$lt": moment}}, Span(None, moment)
    searches = [Route(schema.RUNS_BY_STATE, {"state": RunState.RUNNING}).search(match, before, placed)]
    for seconds in await runs.distinct("lasted_under", {"lasted_under": {"$gt": 0}}):
        route, span = (
            Route(schema.RUNS_LONG, {"lasted_under": seconds}),
            Span(moment - timedelta(0, seconds)),
        )
        searches.append(route.search(match, before, span.match, placed))
    for route in await routes_for(runs, match, earlier):
        first = await moment_after(runs, route, earlier, unmarked)
        span = Span(first and min(first, moment - LONG))
        searches.append(route.search(match, before, span.match, placed))
    return searches


def _placed(since: datetime, until: datetime) -> Doc:
    """A fan-out, which has a total, is on no node while it lasts; its items are."""
    during = {"started_at": {"$lte": until}, "finished_at": {"$not": {"$lt": since}}}
    return during | {"node": {"$ne": None}, "total": None}
