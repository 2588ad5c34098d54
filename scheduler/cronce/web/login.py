"""`/login` and `/logout`. They are not routes, so that no route takes a form, or a POST from a reader."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, unquote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from cronce.web.access import CHALLENGE, Access
from cronce.web.browsers import is_navigation, may_withhold_cookies
from cronce.web.refusals import outside_page
from cronce.web.sessions import Sessions

PATHS = ("/login", "/logout")
_LONGEST_NEXT = 4000
# What a browser or a proxy would read as another host, or resolve to a path beside the prefix.
_LEADS_AWAY = re.compile(r"^/[/\\]|[/\\]\.\.?(?:[/\\]|$)|[\x00-\x1f]")


class Login:
    def __init__(self, access: Access, sessions: Sessions) -> None:
        self._access, self._sessions = access, sessions

    def answer(self, request: Request, body: bytes) -> Response:
        if not self._access.needs_token:
            return _see("/")
        match request.method, request.scope["path"]:
            case "GET" | "HEAD", "/login":
                return self._show(request)
            case "POST", "/login":
                return self._log_in(request, body)
            case "POST", "/logout":
                answer = _see("/login?out")
                self._sessions.end(request, answer)
                return answer
        place = request.app.state.prefix + request.scope["path"]
        allowed = "GET, HEAD, POST" if request.scope["path"] == "/login" else "POST"
        raise HTTPException(
            405, f"{place} does not take {request.method}; use the dashboard's button", {"Allow": allowed}
        )

    def invite(self, request: Request) -> Response:
        """For a person who asked for a page, and has no valid token or cookie."""
        root = request.app.state.prefix
        asked = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        target = own_path(asked.decode("latin-1").removesuffix("?") if request.method == "GET" else "", root)
        if request.headers.get("authorization"):
            return self._explain_header(request, target)
        if request.headers.get("sec-fetch-dest") == "empty":
            # A link with `download` would save the login page as the file, unless that is an error.
            return _form(request, target, 401)
        return _see("/login" if target == "/" else f"/login?{urlencode({'next': root + target})}")

    def _show(self, request: Request) -> Response:
        query = request.query_params
        target = own_path(query.get("next", ""), request.app.state.prefix)
        is_probe = "basic" in query and not is_navigation(request.headers)
        try:
            self._sessions.identify(request)
        except HTTPException as refusal:
            if is_probe or refusal.status_code != 401:
                raise
            if request.headers.get("authorization"):
                return self._explain_header(request, target)
            if "basic" in query:
                return _form(request, target, 401, CHALLENGE)
            is_out = "out" in query
            return _form(request, target, is_out=is_out, looks_again=not is_out and "again" not in query)
        return Response(status_code=204) if is_probe else _see(target)

    def _log_in(self, request: Request, body: bytes) -> Response:
        # Latin-1 keeps the bytes as they were sent, as in a header.
        fields = dict(parse_qsl(body.decode("latin-1"), encoding="latin-1"))
        name, token, asked = (fields.get(each, "").encode("latin-1") for each in ("name", "token", "next"))
        target = own_path(asked.decode(errors="replace"), request.app.state.prefix)
        visitor = self._access.holder_of(token.strip(), request.headers, name)
        if visitor is None:
            problem = f"That token is wrong. Enter the value of this node's {self._access.variables}."
            return _form(
                request, target, 401, name=self._access.name_of(request.headers, name), problem=problem
            )
        answer = _see(target)
        self._sessions.begin(request, answer, visitor)
        return answer

    def _explain_header(self, request: Request, target: str) -> Response:
        """A browser repeats an old Basic login, which outranks any cookie, until it is challenged."""
        is_basic = request.headers["authorization"].lower().startswith("basic")
        problem = (
            f"The Authorization header does not hold this node's {self._access.variables}. "
            "If your browser remembered an old token, log in again. "
            "If a proxy sets the header, correct it there."
        )
        return _form(request, target, 401, CHALLENGE if is_basic else None, problem=problem)


def own_path(asked: str, root: str) -> str:
    """From an address as the browser has it to one without the prefix. Anything foreign becomes `/`."""
    if not asked.startswith(f"{root}/") or len(asked) > _LONGEST_NEXT:
        return "/"
    target = asked.removeprefix(root).partition("#")[0]
    path = unquote(target.partition("?")[0])
    if _LEADS_AWAY.search(path) or path in PATHS:
        return "/"
    return quote(target, safe="/%?=&@:+,;!$'()*")


def _see(path: str) -> Response:
    return RedirectResponse(path, 303)


def _form(
    request: Request,
    target: str,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    *,
    name: str = "",
    problem: str = "",
    is_out: bool = False,
    looks_again: bool = False,
) -> Response:
    """With `looks_again`, the page first tries what the browser has, and did not send."""
    return outside_page(
        request,
        "login.html",
        status,
        headers,
        target=target,
        name=name,
        problem=problem,
        is_out=is_out,
        looks_again=looks_again,
        reloads=looks_again and may_withhold_cookies(request.headers),
    )
