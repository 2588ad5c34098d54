"""The two health routes. Both answer from memory, so neither waits for MongoDB."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from cronce.web.needs import ReadStatus

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
@router.head("/healthz")
async def alive() -> PlainTextResponse:
    return PlainTextResponse("ok\n")


@router.get("/readyz")
@router.head("/readyz")
async def ready(read_status: ReadStatus) -> PlainTextResponse:
    if complaints := read_status().complaints:
        return PlainTextResponse("".join(f"{line}\n" for line in complaints), 503)
    return PlainTextResponse("ok\n")
