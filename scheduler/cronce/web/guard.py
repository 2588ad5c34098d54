"""What every request must pass before it reaches a route, and the headers of every answer."""

import asyncio
import base64
import hashlib
import hmac
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cronce.web.address import is_loopback
from cronce.web.problems import as_json

MAX_BODY = 1024 * 1024
_BODY_SECONDS = 30
_OPEN_PATHS = ("/healthz", "/readyz")
_HOST = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([^:]+))(?::[0-9]+)?")
_LOGIN = {"WWW-Authenticate": 'Basic realm="Cronce", charset="UTF-8"'}
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"private, no-cache"),
]


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._digest = None if token is None else _digest(token.encode(errors="surrogateescape"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers = Headers(scope=scope)
        try:
            user = self._admit(scope["path"], headers)
            if scope["method"] not in ("GET", "HEAD"):
                _refuse_other_sites(headers)
            body = await _read_body(headers, receive)
        except HTTPException as refusal:
            answer = as_json(refusal.status_code, refusal.detail, refusal.headers)
            return await answer(scope, receive, send_with_headers)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app({**scope, "user": user}, replay, send_with_headers)

    def _admit(self, path: str, headers: Headers) -> str:
        """Returns the name given at login, if any."""
        if self._digest is None:
            _refuse_other_hosts(headers)
            return ""
        if path in _OPEN_PATHS:
            return ""
        user, offered = _credentials(headers.get("authorization", ""))
        # Digests have one length, so the time does not tell the token's either.
        if not hmac.compare_digest(_digest(offered), self._digest):
            raise HTTPException(
                401,
                "send CRONCE_HTTP_TOKEN as `Authorization: Bearer <token>`, "
                "or log in with your name, and the token as the password",
                _LOGIN,
            )
        return user


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


def _credentials(authorization: str) -> tuple[str, bytes]:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return "", value.strip().encode("latin-1")
    try:
        user, _, password = base64.b64decode(value if scheme.lower() == "basic" else "").partition(b":")
    except ValueError:
        return "", b""
    return "".join(filter(str.isprintable, user.decode(errors="replace")))[:64], password


def _is_own_origin(headers: Headers) -> bool:
    return headers["origin"].partition("://")[2].lower() == headers.get("host", "").lower()


def _refuse_other_hosts(headers: Headers) -> None:
    """A page elsewhere can point its own name at 127.0.0.1, but its requests still carry that name."""
    host = headers.get("host", "")
    if not (found := _HOST.fullmatch(host)) or not is_loopback(found[1] or found[2]):
        raise HTTPException(
            403, f"the Host {host[:80]!a} is refused; use localhost or 127.0.0.1, or set CRONCE_HTTP_TOKEN"
        )
    if "origin" in headers and not _is_own_origin(headers):
        raise HTTPException(403, f"the Origin {headers['origin'][:80]!a} is refused; it is another site")


def _refuse_other_sites(headers: Headers) -> None:
    """A browser sends a remembered login whichever page asks, but it also says where that page is."""
    # Sec-Fetch-Site comes first, since it stays true behind a proxy that rewrites Host.
    if "sec-fetch-site" in headers:
        foreign = headers["sec-fetch-site"] not in ("same-origin", "none")
    else:
        foreign = "origin" in headers and not _is_own_origin(headers)
    if foreign:
        raise HTTPException(403, "a page of another site may not change anything here; use the dashboard")


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    too_large = HTTPException(
        413, f"the body is over the limit of {MAX_BODY // 1024:,} KiB; send less in each request"
    )
    if int(headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise HTTPException(400, "the request was cut short; send it again")
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > MAX_BODY:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {_BODY_SECONDS}s; send it again") from None
    # No HTML form can send this type, and even an empty form names its own.
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if (body or kind) and kind != "application/json":
        raise HTTPException(415, f"the Content-Type is {kind[:80]!a}; send `Content-Type: application/json`")
    return bytes(body)
