"""`--http-prefix`. Routes know nothing of it: it is taken off each request, and put on each redirect."""

import re
from urllib.parse import urlsplit, urlunsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cronce.errors import UsageError
from cronce.web.browsers import SAFETY_HEADERS
from cronce.web.refusals import refuse

# What no proxy or browser escapes or resolves on the way.
_SEGMENT = re.compile(r"(?!\.\.?$)[A-Za-z0-9._~-]+")
_LONGEST = 200


def parse_prefix(given: str) -> str:
    """Empty, or with a slash before each segment and none at the end."""
    segments = [segment for segment in given.split("/") if segment]
    if len(given) > _LONGEST or not all(map(_SEGMENT.fullmatch, segments)):
        raise UsageError(
            f"--http-prefix {given[:80]!a}: write only a path, like /cron or /tools/cron, "
            f"in up to {_LONGEST} ASCII letters, digits and -._~"
        )
    return "".join(f"/{segment}" for segment in segments)


class Prefixed:
    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_under_prefix(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if "location" in headers:
                    # Without a scheme or a host, since only the browser knows those of a proxy.
                    _, _, path, query, _ = urlsplit(headers["location"])
                    headers["location"] = urlunsplit(("", "", self._prefix + path, query, ""))
            await send(message)

        path, answer = scope["path"], self._app
        if path == self._prefix:
            answer = RedirectResponse(f"/?{scope['query_string'].decode('latin-1')}")
        elif not path.startswith(f"{self._prefix}/"):
            answer = self._not_found(Request(scope))
        await answer({**scope, "path": path.removeprefix(self._prefix)}, receive, send_under_prefix)

    def _not_found(self, request: Request) -> Response:
        message = (
            f"there is nothing at {request.scope['path'][:200]}; this node serves under {self._prefix}/, "
            "and a proxy must pass that part of the path on"
        )
        answer = refuse(request, HTTPException(404, message))
        answer.raw_headers += SAFETY_HEADERS  # The guard never sees this request.
        return answer
