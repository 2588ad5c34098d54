"""Pipelines, as a graph and a grid."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from cronce.operations import pipeline_board
from cronce.operations.lookup import job_named
from cronce.operations.superseded import superseded
from cronce.web import graph
from cronce.web.needs import Cluster
from cronce.web.pages.showing import show

router = APIRouter(include_in_schema=False)


@router.get("/pipelines")
async def pipelines_page(
    request: Request, cluster: Cluster, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    listing = await cluster.call(pipeline_board.listing, page)
    about = [each.shape.name for each in listing.pipelines]
    return await show(request, cluster, "pipelines.html", about=about, listing=listing)


@router.get("/pipelines/{job}")
async def pipeline_page(
    request: Request, cluster: Cluster, job: str, run: str | None = None, before: str | None = None
) -> Response:
    if not await cluster.call(pipeline_board.is_in_pipeline, job):
        await cluster.call(job_named, job)
        return await show(request, cluster, "no_pipeline.html", job=job)
    board = await cluster.call(pipeline_board.board, job, run, before)
    return await show(
        request,
        cluster,
        "pipeline.html",
        about=[board.shape.name],
        job=job,
        query={"run": run, "before": before},
        board=board,
        superseded=await cluster.call(superseded, board.selected),
        drawing=graph.draw(board.selected, job) if board.selected else graph.draw_unrun(board.shape, job),
    )
