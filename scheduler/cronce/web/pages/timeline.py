"""What ran on which node, and when."""

from dataclasses import replace
from datetime import datetime, timedelta

from fastapi import APIRouter, Request, Response

from cronce.errors import UsageError
from cronce.model.listing import Filter
from cronce.operations import nodes, overview
from cronce.operations.timeline import Timeline, timeline
from cronce.text import iso, utc
from cronce.web import charts
from cronce.web.needs import Cluster
from cronce.web.pages.asking import Asking
from cronce.web.pages.runs import STATES
from cronce.web.pages.showing import clocks_for, noting_mistakes, show

_MOST_RUNS = 1000
_WINDOW = "15m"
_USUAL_AXIS, _SHORTEST_AXIS = timedelta(minutes=1), timedelta(seconds=1)
# A slot that was passed over was on no node.
_STATES = {label: states for label, states in STATES.items() if label != "Missed"}
_Query = dict[str, str | None]

router = APIRouter(include_in_schema=False)


@router.get("/timeline")
async def timeline_page(request: Request, cluster: Cluster, asked: Asking) -> Response:
    if not (asked.typed["from"] or asked.typed["window"]):
        asked = replace(asked, typed=asked.typed | {"window": _WINDOW})
    now = await cluster.call(overview.now)
    found, which = Timeline([], now, now, None), Filter()
    with noting_mistakes() as mistake:
        which = asked.filter(now, items=True)
        if which.start and which.start > now:
            raise UsageError("that range is yet to come; choose an earlier `from`")
        found = await cluster.call(timeline, which, _MOST_RUNS, asked.cursor)
    live, now = await cluster.call(nodes.nodes), await cluster.call(overview.now)
    is_present = which.end is None and asked.cursor is None
    until = now if is_present else min(found.until, now)
    since = _start_of_axis(found, until, is_fixed=bool(asked.typed["from"]) or not is_present)
    standings = {node.lease.name: node.standing for node in live}
    lanes: dict[str, list[charts.Row]] = {name: [] for name in standings if which.node in (None, name)}
    lanes |= charts.lanes(found.runs, since, until)
    zone = (await clocks_for(request, cluster, [asked.job])).zone(asked.job)
    earlier_page, later_page = _neighbours(which, found.next, asked.cursor, now)
    return await show(
        request,
        cluster,
        "timeline.html",
        about=[asked.job, *(run.job for run in found.runs)],
        mistake=mistake,
        now=now,
        asked=asked,
        states=_STATES,
        since=since,
        until=until,
        lanes=sorted(lanes.items()),
        standings=standings,
        ticks=charts.time_ticks(since, until, zone),
        is_cut=found.next is not None,
        earlier_page=earlier_page,
        later_page=later_page,
        most=_MOST_RUNS,
    )


def _neighbours(
    which: Filter, rest: str | None, cursor: str | None, now: datetime
) -> tuple[_Query, _Query | None]:
    """The changes to the address that lead on: through the rest of the range, then to one as long."""
    start, end = which.start or now, min(which.end or now, now)
    length = max(end - start, _SHORTEST_AXIS)

    def between(first: datetime, last: datetime) -> _Query:
        return {"from": iso(first), "to": iso(last), "timezone": None, "window": None}

    earlier = between(start, end) | {"page": rest} if rest else between(max(start - length, utc(0)), start)
    later = between(start, end) if cursor else between(end, end + length) if end < now else None
    return earlier, later


def _start_of_axis(found: Timeline, until: datetime, *, is_fixed: bool) -> datetime:
    """Unless it is fixed, a young cluster's runs are not squeezed against the right edge."""
    first = min((run.started_at for run in found.runs if run.started_at), default=found.since)
    since = found.since if is_fixed else max(found.since, min(first, until - _USUAL_AXIS))
    return min(since, until - _SHORTEST_AXIS)
