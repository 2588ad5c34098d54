"""What a browser says about its request, and what it is told with every answer."""

from starlette.datastructures import Headers
from starlette.requests import Request

SAFETY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"private, no-cache"),
]


def is_navigation(headers: Headers) -> bool:
    """Whether a person will look at the answer."""
    if "sec-fetch-mode" in headers:
        return headers["sec-fetch-mode"] == "navigate"
    # Over plain HTTP only loopback gets Sec-Fetch-*. Java accepts HTML too, and PowerShell is a Mozilla too.
    return "text/html" in headers.get("accept", "") and headers.get("user-agent", "").startswith("Mozilla/")


def is_own_script(headers: Headers) -> bool:
    return headers.get("x-requested-with") == "Cronce"


def has_foreign_origin(headers: Headers) -> bool:
    return "origin" in headers and headers["origin"].partition("://")[2].lower() != _host(headers)


def is_from_another_site(headers: Headers) -> bool:
    # Sec-Fetch-Site comes first, since it stays true behind a proxy that rewrites Host.
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return has_foreign_origin(headers)


def may_withhold_cookies(headers: Headers) -> bool:
    """A link on another site is followed without Strict cookies, and over plain HTTP nothing says so."""
    return headers.get("sec-fetch-site", "cross-site") == "cross-site"


def came_by_https(request: Request) -> bool:
    """The Origin is the browser's own word, so it also holds behind a proxy that says nothing."""
    told = (
        request.headers.get("origin") or request.headers.get("x-forwarded-proto") or request.scope["scheme"]
    )
    return told.lower().startswith("https")


def _host(headers: Headers) -> str:
    return headers.get("host", "").lower()
