"""The two health routes. Both answer from memory, so neither waits for MongoDB."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from cronce.web.needs import ThisNode

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
@router.head("/healthz")
async def alive() -> PlainTextResponse:
    return PlainTextResponse("ok\n")


@router.get("/readyz")
@router.head("/readyz")
async def ready(node: ThisNode) -> PlainTextResponse:
    obstacles = {
        "stopping": node.stopping,
        "no lease from MongoDB": not node.connected,
        "joining": not node.ready,
        "draining": node.draining,
    }
    for obstacle, holds in obstacles.items():
        if holds:
            return PlainTextResponse(f"{obstacle}\n", 503)
    return PlainTextResponse("ok\n")
