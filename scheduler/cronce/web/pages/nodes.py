"""The nodes, and one node."""

from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Request, Response

from cronce import rows
from cronce.errors import NotFoundError
from cronce.model.mistakes import shared_mistakes
from cronce.operations import history, nodes, overview
from cronce.operations.connection import Connection
from cronce.web.departures import REMEMBERED, Departures
from cronce.web.needs import Cluster
from cronce.web.pages.showing import show

_RUNS_LISTED = 20

router = APIRouter(include_in_schema=False)


@router.get("/nodes")
async def nodes_page(request: Request, cluster: Cluster) -> Response:
    lost = await cluster.call(overview.lost_runs, REMEMBERED, _RUNS_LISTED)
    found = await members(request, cluster, REMEMBERED)
    return await show(request, cluster, "nodes.html", about=[run.job for run in lost], lost=lost, **found)


@router.get("/nodes/{node:path}")
async def node_page(request: Request, cluster: Cluster, node: str) -> Response:
    """Also of one that has gone, for as long as history has its runs."""
    found = await members(request, cluster, REMEMBERED, only=node)
    running = await cluster.call(history.history, None, _RUNS_LISTED, node=node, states=["running"])
    recent = await cluster.call(history.history, None, _RUNS_LISTED + len(running), node=node)
    if not (recent or found["nodes"] or found["gone"]):
        raise NotFoundError(f"there is no node {node[:200]!r}, and history has no run on one")
    # A fan-out is on no node while it lasts; its items are.
    running = [run for run in running if run.total is None]
    ended = [run for run in recent if run.finished_at][:_RUNS_LISTED]
    about = [run.job for run in (*running, *ended)]
    return await show(
        request, cluster, "node.html", about=about, name=node, running=running, ended=ended, **found
    )


async def members(
    request: Request, cluster: Connection, within: timedelta, *, only: str | None = None
) -> dict[str, Any]:
    """The live nodes, what is wrong with their files, and those that have gone within this time."""
    departures: Departures = request.app.state.departures
    live = await cluster.call(nodes.nodes)
    gone = await cluster.call(departures.gone, {node.lease.name for node in live}, within)
    live = [node for node in live if only in (None, node.lease.name)]
    return {
        "nodes": [_row(node) for node in live],
        "mistakes": shared_mistakes(node.lease for node in live),
        "gone": [each for each in gone if only in (None, each.name)],
    }


def _row(node: nodes.LiveNode) -> rows.Row:
    """Its `state` is one word, and several things can be true at once."""
    report = node.lease.report
    also = {"overloaded": report.overloaded, "unwell": report.unwell, "draining": node.lease.draining}
    return rows.node(node) | also
