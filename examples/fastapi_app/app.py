"""A node in every worker process of a web application. Each slot still runs once.

export CRONCE_MONGO_URI=mongodb://localhost/cronce
uvicorn app:app --workers 4
curl -X POST 'localhost:8000/signups?address=someone@example.com'
curl -X PUT 'localhost:8000/customers/42/report?hour=9&zone=Asia/Tokyo'
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException

import cronce

client = cronce.AsyncClient()


@asynccontextmanager
async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
    node = cronce.Node("cronce.yaml", shutdown_timeout=20)
    node.start()
    yield
    # It waits for runs to end, so keep it off the event loop.
    await asyncio.to_thread(node.stop)
    await client.close()


app = FastAPI(lifespan=lifespan)


@app.post("/signups", status_code=202)
async def sign_up(address: str) -> dict[str, str]:
    """The key makes a repeated request harmless."""
    return {"task": await client.enqueue("welcome", {"address": address}, key=address)}


@app.put("/customers/{customer}/report")
async def set_report(customer: int, hour: int, zone: str = "UTC") -> dict[str, bool]:
    """Each day at the customer's own hour. Another request moves it."""
    try:
        changed = await client.schedule(
            "report", f"customer-{customer}", cron=f"0 {hour} * * *", timezone=zone, payload={"id": customer}
        )
    except cronce.UsageError as error:
        raise HTTPException(422, str(error)) from None
    return {"changed": changed}


@app.delete("/customers/{customer}/report")
async def stop_report(customer: int) -> dict[str, bool]:
    return {"removed": await client.unschedule("report", f"customer-{customer}")}
