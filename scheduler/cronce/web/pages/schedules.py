"""The schedules that applications own."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from cronce import rows
from cronce.model.app_schedule import AppSchedule
from cronce.operations import schedules
from cronce.web.needs import Cluster
from cronce.web.pages.showing import noting_mistakes, show

_A_PAGE = 50

router = APIRouter(include_in_schema=False)


@router.get("/schedules")
async def schedules_page(
    request: Request,
    cluster: Cluster,
    job: str = "",
    search: str = "",
    offset: Annotated[int, Query(ge=0, lt=2**30)] = 0,
) -> Response:
    found = []
    with noting_mistakes() as mistake:
        found = await cluster.call(
            schedules.listing, job.strip() or None, search.strip(), offset, _A_PAGE + 1
        )
    listed = [
        rows.schedule(each) | {"words": each.timing_in_words if isinstance(each, AppSchedule) else None}
        for each in found[:_A_PAGE]
    ]
    return await show(
        request,
        cluster,
        "schedules.html",
        about=[each.job for each in found],
        mistake=mistake,
        job=job,
        search=search,
        schedules=listed,
        previous=max(offset - _A_PAGE, 0) if offset else None,
        next=offset + _A_PAGE if found[_A_PAGE:] else None,
    )
