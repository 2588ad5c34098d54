"""A node in every worker process of a web application. Each slot still runs once.

export CRONCE_MONGO_URI=mongodb://localhost/cronce
uvicorn app:app --workers 4
curl -X POST 'localhost:8000/signups?address=someone@example.com'
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

import cronce

client = cronce.Client()


@asynccontextmanager
async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
    node = cronce.Node("cronce.yaml", shutdown_timeout=20)
    node.start()
    yield
    # It waits for runs to end, so keep it off the event loop.
    await asyncio.to_thread(node.stop)


app = FastAPI(lifespan=lifespan)


@app.post("/signups", status_code=202)
def sign_up(address: str) -> dict[str, str]:
    """A plain `def`, because the client blocks. The key makes a repeated request harmless."""
    return {"task": client.enqueue("welcome", {"address": address}, key=address)}
