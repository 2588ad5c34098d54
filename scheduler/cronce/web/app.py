"""The routes, put together behind the guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response

from cronce import __version__
from cronce.node.state import NodeState
from cronce.operations.connection import Connection
from cronce.web import api, health, problems
from cronce.web.guard import Guard


def build_app(node: NodeState, token: str | None, uri: str) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Not the node's connection, which belongs to its loop.
        app.state.connection = Connection(uri)
        yield
        await app.state.connection.close()

    app = FastAPI(
        title="Cronce",
        version=__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.node = node
    app.add_middleware(Guard, token=token)
    for kind in problems.EXPECTED:
        app.add_exception_handler(kind, _report)
    for router in (health.router, api.router):
        app.include_router(router)
    return app


async def _report(request: Request, error: Exception) -> Response:
    status, message = problems.explain(request, error)
    return problems.as_json(status, message, getattr(error, "headers", None))
