"""What a route can ask for in its signature."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from cronce.node.status import NodeStatus
from cronce.operations.connection import Connection


# They are coroutines so that FastAPI does not hand them to a pool of threads.
async def _connection(request: Request) -> Connection:
    connection: Connection = request.app.state.connection
    return connection


async def _read_status(request: Request) -> Callable[[], NodeStatus]:
    read_status: Callable[[], NodeStatus] = request.app.state.read_status
    return read_status


async def _caller(request: Request) -> str:
    return f"{request.user or 'somebody'} over HTTP ({request.client.host if request.client else 'unknown'})"


Cluster = Annotated[Connection, Depends(_connection)]
ReadStatus = Annotated[Callable[[], NodeStatus], Depends(_read_status)]
Caller = Annotated[str, Depends(_caller)]
