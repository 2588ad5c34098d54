"""From an error to a status and a sentence."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from cronce.errors import CronceError, DatabaseError, NotFoundError, UsageError

EXPECTED = (CronceError, HTTPException, RequestValidationError)
_STATUSES = {NotFoundError: 404, UsageError: 400, DatabaseError: 503, CronceError: 409}


def explain(request: Request, error: Exception) -> tuple[int, str]:
    root = request.app.state.prefix
    if isinstance(error, RequestValidationError):
        return 400, ". ".join(_mistake(each, root) for each in error.errors()[:5])
    if isinstance(error, HTTPException):
        path, allowed = root + request.scope["path"][:200], (error.headers or {}).get("Allow", "GET")
        sentences = {
            400: "the body is not valid JSON; check its encoding and its depth",
            404: f"there is nothing at {path}; {root}/ is the dashboard, "
            f"and {root}/api/openapi.json lists the API",
            405: f"{path} does not take {request.method}; use {allowed}",
        }
        return error.status_code, sentences.get(error.status_code, error.detail)
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), str(error)


def as_json(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"error": message}), status, headers, "application/json")


def _mistake(found: Mapping[str, Any], root: str) -> str:
    source, *path = found["loc"]
    if found["type"] == "json_invalid":
        return f"the body is not valid JSON at character {path[0]}: {found['ctx']['error']}"
    place = f"`{'.'.join(map(str, path))[:80]}` in the {source}" if path else f"the {source}"
    if found["type"] == "missing":
        return f"{place} is missing; {root}/api/openapi.json describes it"
    if found["type"] == "extra_forbidden":
        return f'{place} is not a known field; a job\'s own data goes inside {{"payload": …}}'
    rule = found["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{place} is {ascii(found['input'])[:80]}: {rule}"
