"""What a route can ask for in its signature."""

from typing import Annotated

from fastapi import Depends, Request

from cronce.node.state import NodeState
from cronce.operations.connection import Connection


# They are coroutines so that FastAPI does not hand them to a pool of threads.
async def _connection(request: Request) -> Connection:
    connection: Connection = request.app.state.connection
    return connection


async def _node(request: Request) -> NodeState:
    node: NodeState = request.app.state.node
    return node


async def _caller(request: Request) -> str:
    return f"{request.user or 'somebody'} over HTTP ({request.client.host if request.client else 'unknown'})"


Cluster = Annotated[Connection, Depends(_connection)]
ThisNode = Annotated[NodeState, Depends(_node)]
Caller = Annotated[str, Depends(_caller)]
