"""What every request must pass before it reaches a route, and the headers of every answer."""

import asyncio
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cronce.web import browsers, login
from cronce.web.access import Access, Visitor
from cronce.web.address import is_loopback
from cronce.web.refusals import OPEN_FILES, refuse
from cronce.web.sessions import Sessions

MAX_BODY = 1024 * 1024
_MAX_FORM = 32 * 1024
_BODY_SECONDS = 30
_LOOKING = ("GET", "HEAD")
_OPEN_PATHS = ("/healthz", "/readyz")
_HOST = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([^:]+))(?::[0-9]+)?")


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        """Routes find the visitor's name as `request.user`, and the `Visitor` as `request.auth`."""
        self._app, self._access, self._sessions = app, access, Sessions(access)
        self._login = login.Login(access, self._sessions)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *browsers.SAFETY_HEADERS]
            await send(message)

        request = Request(scope, receive)
        if scope["path"] in login.PATHS:
            return await (await self._answer_login(request))(scope, receive, send_with_headers)
        try:
            visitor = self._admit(request)
            if request.method not in _LOOKING:
                _refuse_readers(visitor)
                _refuse_other_sites(request.headers)
            body = await _read_body(request, MAX_BODY)
            _refuse_forms(request.headers, body)
        except HTTPException as refusal:
            is_stranger = refusal.status_code == 401 and browsers.is_navigation(request.headers)
            answer = self._login.invite(request) if is_stranger else refuse(request, refusal)
            return await answer(scope, receive, send_with_headers)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        known = {"user": visitor.name, "auth": visitor, "client": _client(scope)}
        await self._app({**scope, **known}, replay, send_with_headers)

    def _admit(self, request: Request) -> Visitor:
        path = request.scope["path"]
        if path in OPEN_FILES and request.method in _LOOKING:
            return Visitor("", may_change=False)
        if not self._access.needs_token:
            _refuse_other_hosts(request.headers)
            return Visitor("", may_change=True)
        return Visitor("", may_change=False) if path in _OPEN_PATHS else self._sessions.identify(request)

    async def _answer_login(self, request: Request) -> Response:
        try:
            if not self._access.needs_token:
                _refuse_other_hosts(request.headers)
            if request.method not in _LOOKING:
                _refuse_other_sites(request.headers)
            return self._login.answer(request, await _read_body(request, _MAX_FORM))
        except HTTPException as refusal:
            return refuse(request, refusal)


def _client(scope: Scope) -> tuple[str, int] | None:
    """From loopback, uvicorn takes any text in X-Forwarded-For for the address."""
    host, port = scope.get("client") or ("", 0)
    try:
        return str(ipaddress.ip_address(host.partition("%")[0])), port
    except ValueError:
        return None


def _refuse_readers(visitor: Visitor) -> None:
    if not visitor.may_change:
        raise HTTPException(403, "CRONCE_HTTP_READ_TOKEN can only look; a change needs CRONCE_HTTP_TOKEN")


def _refuse_other_hosts(headers: Headers) -> None:
    """A page elsewhere can point its own name at 127.0.0.1, but its requests still carry that name."""
    host = headers.get("host", "")
    if not (found := _HOST.fullmatch(host)) or not is_loopback(found[1] or found[2]):
        raise HTTPException(
            403, f"the Host {host[:80]!a} is refused; use localhost or 127.0.0.1, or set CRONCE_HTTP_TOKEN"
        )
    if browsers.has_foreign_origin(headers):
        raise HTTPException(403, f"the Origin {headers['origin'][:80]!a} is refused; it is another site")


def _refuse_other_sites(headers: Headers) -> None:
    """A browser sends a remembered login whichever page asks, but it also says where that page is."""
    if browsers.is_from_another_site(headers):
        raise HTTPException(403, "a page of another site may not change anything here; use the dashboard")


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(
        413, f"the body is over the limit of {limit // 1024:,} KiB; send less in each request"
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while more:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise HTTPException(400, "the request was cut short; send it again")
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {_BODY_SECONDS}s; send it again") from None
    return bytes(body)


def _refuse_forms(headers: Headers, body: bytes) -> None:
    # No HTML form can send this type, and even an empty form names its own.
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if (body or kind) and kind != "application/json":
        raise HTTPException(415, f"the Content-Type is {kind[:80]!a}; send `Content-Type: application/json`")
